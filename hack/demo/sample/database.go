package sample

import "fmt"

const databaseCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: databases.demo.fleetlens.io}
spec:
  group: demo.fleetlens.io
  scope: Namespaced
  names: {kind: Database, plural: databases, shortNames: [db]}
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - {name: Engine, type: string, jsonPath: .spec.engine}
    - {name: Version, type: string, jsonPath: .spec.version}
    - {name: Instances, type: integer, jsonPath: .spec.instances}
    - {name: Status, type: string, jsonPath: .status.phase}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        description: A managed database.
        properties:
          spec:
            type: object
            properties: {engine: {type: string}, version: {type: string}, instances: {type: integer}}
          status:
            type: object
            properties: {phase: {type: string}}
`

func database(name, engine, version string, instances int, phase string) string {
	return fmt.Sprintf(`---
apiVersion: demo.fleetlens.io/v1
kind: Database
metadata: {name: %s, namespace: default}
spec: {engine: %s, version: %q, instances: %d}
status: {phase: %s}
`, name, engine, version, instances, phase)
}
