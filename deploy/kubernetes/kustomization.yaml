apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [detector.yaml]
images:
  # Where you pushed the Dockerfile's detector-cuda target.
  - {name: sparsight-detector-cuda, newName: registry.example.com/sparsight-detector-cuda, newTag: latest}
