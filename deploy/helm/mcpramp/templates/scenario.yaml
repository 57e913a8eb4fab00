{{- if .Values.scenario }}
{{- $text := kindIs "string" .Values.scenario | ternary .Values.scenario (toYaml .Values.scenario) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-scenario
  labels: {{- include "mcpramp.labels" (list . "controller") | nindent 4 }}
immutable: true
# As bytes, so that each file arrives as it was saved, whatever its encoding.
binaryData:
  scenario.yaml: {{ b64enc $text | quote }}
  {{- range $name, $contents := .Values.files }}
  {{ quote $name }}: {{ b64enc $contents | quote }}
  {{- end }}
{{- end }}
