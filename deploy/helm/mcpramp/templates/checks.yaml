{{- if .Release.IsUpgrade }}
{{- fail "A release is one test, and never runs twice. Uninstall it, or install under another name." }}
{{- end }}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,44}$" .Release.Name) }}
{{- fail "The release's name goes into those of a Service and of pods. Begin it with a letter, and use at most 45 letters, digits and dashes." }}
{{- end }}
{{- if and .Values.scenarioConfigMap (or .Values.scenario .Values.files) }}
{{- fail "scenarioConfigMap contradicts scenario and files. Keep one." }}
{{- else if not (or .Values.scenario .Values.scenarioConfigMap) }}
{{- fail "There is no scenario. Add --set-file scenario=FILE, or --set scenarioConfigMap=NAME." }}
{{- else if and (kindIs "string" .Values.scenario) (regexMatch "^[^\\s:]+$" (toString .Values.scenario)) }}
{{- fail "scenario holds a file's name, and not its text. Use --set-file in place of --set." }}
{{- end }}
{{- if hasKey .Values.files "scenario.yaml" }}
{{- fail "files has the name scenario.yaml, which the scenario takes. Rename that file." }}
{{- end }}
{{- if ne (empty .Values.tls.agentSecret) (empty .Values.tls.controllerSecret) }}
{{- fail "tls.agentSecret and tls.controllerSecret go together. Set both, or neither." }}
{{- end }}
