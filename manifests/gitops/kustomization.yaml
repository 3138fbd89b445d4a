# A campus's policies. The objects in flux/ and argocd/ apply this Kustomization, and so are not listed in it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rooms/teaching.yaml
  - rooms/library.yaml
  - rooms/offices.yaml
  - rooms/closings.yaml
  - profiles/students.yaml
  - profiles/research.yaml
  - profiles/trial.yaml
  - groups/parallel-programming.yaml
  - groups/fluid-dynamics.yaml
configMapGenerator:
  - name: calendars
    namespace: gleaner-system
    files: [calendars/timetable.ics, calendars/holidays.ics]
    # Policies refer to this ConfigMap by name, and Gleaner reads it again whenever it changes.
    options: {disableNameSuffixHash: true}
