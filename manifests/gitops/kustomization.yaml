# A campus's policies. flux/ and argocd/ have the objects that apply them, and are no part of this.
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
    # Policies name it, and Gleaner reads it whenever it changes.
    options: {disableNameSuffixHash: true}
