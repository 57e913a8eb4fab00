{{/* Most of these take a list: the chart's context, and the role, agent or controller. */}}

{{- define "mcpramp.selector" -}}
app.kubernetes.io/name: mcpramp
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "mcpramp.labels" -}}
{{ include "mcpramp.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "mcpramp.podMetadata" -}}
{{- $values := (first .).Values -}}
{{- $undisturbed := dict "cluster-autoscaler.kubernetes.io/safe-to-evict" "false" "karpenter.sh/do-not-disrupt" "true" -}}
labels: {{ merge (include "mcpramp.labels" . | fromYaml) $values.podLabels | toYaml | nindent 2 }}
annotations: {{ mergeOverwrite $undisturbed $values.podAnnotations | toYaml | nindent 2 }}
{{- end }}

{{- define "mcpramp.pod" -}}
{{- $values := (first .).Values -}}
restartPolicy: Never
automountServiceAccountToken: false
enableServiceLinks: false
terminationGracePeriodSeconds: {{ int $values.terminationGracePeriodSeconds }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" }}
{{- with get $values $key }}
{{ $key }}: {{ toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- define "mcpramp.container" -}}
{{- $values := (first .).Values -}}
name: {{ last . }}
image: {{ printf "%s:%v" $values.image.repository ($values.image.tag | default (first .).Chart.AppVersion) | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources:
  requests: {{ get $values (last .) | toYaml | nindent 4 }}
{{- end }}

{{- define "mcpramp.tlsVolume" -}}
{{- $given := get (first .).Values.tls (print (last .) "Secret") -}}
name: fleet-tls
secret:
  secretName: {{ $given | default (printf "%s-%s-tls" (first .).Release.Name (last .)) | quote }}
  defaultMode: 288 # 0440
{{- end }}
