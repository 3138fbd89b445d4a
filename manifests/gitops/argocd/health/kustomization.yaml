# By default Argo CD reports any custom resource as healthy. This adds health checks to argocd-cm, and keeps its other keys:
#
#   kubectl apply --server-side --field-manager=gleaner -k manifests/gitops/argocd/health
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: argocd-cm
    namespace: argocd
    options: {disableNameSuffixHash: true}
    files:
      - resource.customizations.health.gleaner.dev_AccessPolicy=health.lua
      - resource.customizations.health.gleaner.dev_HarvestJob=health.lua
      - resource.customizations.health.gleaner.dev_HostPolicy=health.lua
      - resource.customizations.health.gleaner.dev_VirtualCluster=health.lua
