apiVersion: v1
kind: Config
current-context: lab
contexts:
  - name: lab
    context: {cluster: lab, user: lab}
clusters:
  - name: lab
    cluster:
      server: "@SERVER@"
      certificate-authority-data: "@AUTHORITY@"
users:
  - name: lab
    user:
      client-certificate-data: "@CERTIFICATE@"
      client-key-data: "@KEY@"
