# The scenario, as text (--set-file scenario=soak.yaml) or as a map.
scenario: ""
# Small files that lie beside it, by name: --set-file 'files.queries\.csv=queries.csv'. All together have 1 MiB.
files: {}
# In place of both: a ConfigMap with the key scenario.yaml, and any files.
scenarioConfigMap: ""
# More flags for `mcpramp run`, which override the scenario.
args: []

# Secrets whose keys become the controller's environment, for ${env.NAME}.
envFromSecrets: []
# More of its environment, as in a container.
env: []

# A volume source for large data files, mounted at /data: {persistentVolumeClaim: {claimName: rows}}.
dataVolume: {}
# A volume source that gets the report as JSON and as HTML, and the history with its journal.
reportVolume: {}

agents: 2
agent:
  # A request. There is no limit, since throttling would be measured as latency. Each started core is one thread.
  cpu: "1"
  memory: 256Mi
controller:
  cpu: 250m
  memory: 256Mi

# How long the controller waits for the agents. They wait twice as long for it.
waitSeconds: 300
# For the whole test. Kubernetes then deletes the pods, and their logs with them.
deadlineSeconds: 172800
# How long a deleted pod has to finish its calls, its `always` steps and the teardown.
terminationGracePeriodSeconds: 120

# Build and push your own; this name is for an image that was loaded onto the nodes.
image:
  repository: localhost/mcpramp
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Secrets with ca.crt, tls.crt and tls.key. Without them, the chart makes a set for this release.
tls:
  agentSecret: ""
  controllerSecret: ""

# Lets only the controller reach the agents.
networkPolicy: true

# For the pods of both Jobs.
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
