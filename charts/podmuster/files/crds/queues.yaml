apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.podmuster.io
spec:
  group: podmuster.io
  scope: Cluster
  names:
    kind: Queue
    listKind: QueueList
    plural: queues
    singular: queue
    categories: [podmuster]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Weight, type: number, jsonPath: .spec.weight}
        - {name: Share, type: number, jsonPath: .status.share}
        - {name: Fair, type: number, jsonPath: .status.fairShare}
        - {name: Admitted, type: integer, jsonPath: .status.admitted}
        - {name: Waiting, type: integer, jsonPath: .status.waiting}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Namespaces, type: string, jsonPath: .spec.namespaces, priority: 1}
      schema:
        openAPIV3Schema:
          type: object
          description: >-
            A tenant with a weight and a limit of its own. No Queue is required: a job that is in none belongs to its
            namespace, which is a tenant of weight 1.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 63}
            spec:
              type: object
              description: The tenant's terms.
              default: {}
              properties:
                weight:
                  type: number
                  default: 1
                  # Not `minimum`, which is rounded down to 0 for a value typed as a whole number.
                  x-kubernetes-validations:
                    - rule: self >= 0.000001 && self <= 1000000.0
                      message: 'a weight is between 0.000001 and 1000000. Example: 2'
                  description: When both have work waiting, a tenant of weight 2 gets twice the share of one of weight 1.
                limit:
                  type: object
                  description: >-
                    The most that the Queue's jobs may be allocated together, such as {cpu: 64, nvidia.com/gpu: 8}.
                    A resource that is not named has no limit.
                  # As in jobquotas.yaml, which says why it names no type.
                  additionalProperties:
                    x-kubernetes-preserve-unknown-fields: true
                    pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$'
                    maxLength: 64
                    minimum: 0
                    maxItems: 0
                    maxProperties: 0
                    not: {enum: [true, false, [], {}]}
                namespaces:
                  type: array
                  description: >-
                    The namespaces that may use the Queue, and whose jobs are in it unless they name another. Of several
                    Queues that list a namespace, the first by name is its default. If there are none, any job may name
                    the Queue.
                  items:
                    type: string
                    maxLength: 63
                    pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'
                autoscaled:
                  type: boolean
                  description: >-
                    Release a complete gang that is within the limit even if no node fits it, so that an autoscaler
                    sees its pods and adds nodes.
            status:
              type: object
              description: Where the tenant stands. Only podmuster writes this.
              properties:
                share:
                  type: number
                  description: The largest part of any one resource of the cluster that the tenant has, from 0 to 1.
                fairShare:
                  type: number
                  description: Its weight's part among the tenants that use or want room, from 0 to 1.
                used:
                  type: object
                  description: The resources that count toward its share.
                  additionalProperties: {type: string}
                waiting:
                  type: integer
                  description: How many of its jobs wait.
                admitted:
                  type: integer
                  description: How many of its jobs have been given room.
