apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podmuster-controller
rules:
  # A creation cannot be limited by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [podmuster-controller]
    verbs: [get, update]
