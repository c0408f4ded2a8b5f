# For clusters without scheduler-plugins, whose API this is. The fields are theirs, so either CRD serves both.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names:
    kind: PodGroup
    listKind: PodGroupList
    plural: podgroups
    singular: podgroup
    shortNames: [pg, pgs]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: MinMember, type: integer, jsonPath: .spec.minMember}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Succeeded, type: integer, jsonPath: .status.succeeded}
        - {name: Failed, type: integer, jsonPath: .status.failed}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: >-
            Pods that start together. podmuster makes one when the first pod names a group, and the member pods own it,
            so it goes with the last of them.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              description: What must be there before any member starts.
              properties:
                minMember:
                  type: integer
                  format: int32
                  minimum: 1
                  description: How many pods must start together.
                minResources:
                  type: object
                  description: The total that must fit before the group starts.
                  # Not as lenient as a JobQuota's: Go clients of this API must be able to read every value.
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$'
                    maxLength: 64
                    minimum: 0
                scheduleTimeoutSeconds:
                  type: integer
                  format: int32
                  minimum: 0
                  description: How long a released gang may take to be bound. podmuster reads 0 or none as 300.
            status:
              type: object
              description: How the members are doing.
              properties:
                phase:
                  type: string
                  description: Pending, Scheduling, Running, Finished or Failed.
                running:
                  type: integer
                  format: int32
                  description: How many members run.
                succeeded:
                  type: integer
                  format: int32
                  description: How many members have succeeded.
                failed:
                  type: integer
                  format: int32
                  description: How many members have failed.
                occupiedBy:
                  type: string
                  description: The owners of the members, as namespace/name joined by commas.
                scheduleStartTime:
                  type: string
                  format: date-time
                  description: When the gang was released.
