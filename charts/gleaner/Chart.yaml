apiVersion: v2
name: gleaner
description: Runs MPI jobs on a campus's idle desktops, and gives each one back at a login.
type: application
version: 0.1.0
appVersion: 0.1.0
# The agent's confinement needs node names in tokens, and admission policies.
kubeVersion: ">=1.32.0-0"
