{{- if not .Values.tls.agentSecret }}
{{- /* Long enough for the test, and for manifests that are applied some weeks after they were rendered. */}}
{{- $days := 90 }}
{{- $ca := genCA "mcpramp fleet CA" $days }}
{{- range $role := list "agent" "controller" }}
{{- $own := genSignedCert (print "mcpramp " $role) nil (list (print $role ".mcpramp.internal")) $days $ca }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $.Release.Name }}-{{ $role }}-tls
  labels: {{- include "mcpramp.labels" (list $ $role) | nindent 4 }}
type: kubernetes.io/tls
immutable: true
data:
  ca.crt: {{ b64enc $ca.Cert }}
  tls.crt: {{ b64enc $own.Cert }}
  tls.key: {{ b64enc $own.Key }}
{{- end }}
{{- end }}
