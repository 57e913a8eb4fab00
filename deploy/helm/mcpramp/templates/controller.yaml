{{- $controller := list . "controller" }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-controller
  labels: {{- include "mcpramp.labels" $controller | nindent 4 }}
spec:
  backoffLimit: 0
  podReplacementPolicy: Failed
  activeDeadlineSeconds: {{ int .Values.deadlineSeconds }}
  template:
    metadata: {{- include "mcpramp.podMetadata" $controller | nindent 6 }}
    spec:
      {{- include "mcpramp.pod" $controller | nindent 6 }}
      containers:
        - {{ include "mcpramp.container" $controller | indent 10 | trim }}
          workingDir: /scenario
          args:
            - run
            - scenario.yaml
            - --agent={{ .Release.Name }}-agents:7070
            - --expect-agents={{ int .Values.agents }}
            - --expect-within={{ int .Values.waitSeconds }}s
            - --fleet-tls=/fleet-tls
            - --json-last
            {{- if .Values.reportVolume }}
            - --out=/reports/$(POD_NAME).json
            - --html=/reports/$(POD_NAME).html
            {{- else }}
            - --no-history
            {{- end }}
            {{- /* Kubernetes would read $(NAME) as a variable, and $$ as one sign. */}}
            {{- range .Values.args }}
            - {{ kindIs "string" . | ternary . (int64 .) | toString | replace "$" "$$" | quote }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - {name: MCPRAMP_HOME, value: /reports/history}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.envFromSecrets }}
          envFrom:
            {{- range . }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          {{- end }}
          volumeMounts:
            - {name: fleet-tls, mountPath: /fleet-tls, readOnly: true}
            - {name: scenario, mountPath: /scenario, readOnly: true}
            {{- if .Values.dataVolume }}
            - {name: data, mountPath: /data, readOnly: true}
            {{- end }}
            {{- if .Values.reportVolume }}
            - {name: reports, mountPath: /reports}
            {{- end }}
      volumes:
        - {{ include "mcpramp.tlsVolume" $controller | indent 10 | trim }}
        - name: scenario
          configMap:
            name: {{ .Values.scenarioConfigMap | default (print .Release.Name "-scenario") | quote }}
        {{- range $name, $source := dict "data" .Values.dataVolume "reports" .Values.reportVolume }}
        {{- with $source }}
        - name: {{ $name }}
          {{- toYaml . | nindent 10 }}
        {{- end }}
        {{- end }}
