{{- $agent := list . "agent" }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-agents
  labels: {{- include "mcpramp.labels" $agent | nindent 4 }}
spec:
  completionMode: Indexed
  completions: {{ int .Values.agents }}
  parallelism: {{ int .Values.agents }}
  # No agent is started twice, and one that fails does not end the others.
  backoffLimitPerIndex: 0
  podReplacementPolicy: Failed
  # They outlast a controller that is cancelled at its own deadline.
  activeDeadlineSeconds: {{ add .Values.deadlineSeconds .Values.terminationGracePeriodSeconds }}
  template:
    metadata: {{- include "mcpramp.podMetadata" $agent | nindent 6 }}
    spec:
      {{- include "mcpramp.pod" $agent | nindent 6 }}
      subdomain: {{ .Release.Name }}-agents
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "mcpramp.selector" $agent | nindent 14 }}
      containers:
        - {{ include "mcpramp.container" $agent | indent 10 | trim }}
          args:
            - agent
            - --verbose
            - --listen=$(POD_ADDRESS):7070
            - --fleet-tls=/fleet-tls
            - --threads=$(REQUESTED_CORES)
            - --once
            - --wait={{ mul 2 .Values.waitSeconds }}s
          env:
            - name: POD_ADDRESS
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: REQUESTED_CORES
              valueFrom:
                resourceFieldRef: {resource: requests.cpu}
          ports:
            - {name: grpc, containerPort: 7070}
          readinessProbe:
            grpc: {port: 7070}
            periodSeconds: 2
          volumeMounts:
            - {name: fleet-tls, mountPath: /fleet-tls, readOnly: true}
      volumes:
        - {{ include "mcpramp.tlsVolume" $agent | indent 10 | trim }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-agents
  labels: {{- include "mcpramp.labels" $agent | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "mcpramp.selector" $agent | nindent 4 }}
  ports:
    - {name: grpc, port: 7070}
{{- if .Values.networkPolicy }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-agents
  labels: {{- include "mcpramp.labels" $agent | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "mcpramp.selector" $agent | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "mcpramp.selector" (list . "controller") | nindent 14 }}
      ports:
        - port: 7070
{{- end }}
