package workload

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// managedBy returns the entry of a manager that wrote the given top-level fields.
func managedBy(manager, subresource string, at metav1.Time, fields map[string]any) metav1.ManagedFieldsEntry {
	var plain any
	if err := json.Unmarshal(marshal(fields), &plain); err != nil {
		panic(err)
	}
	return metav1.ManagedFieldsEntry{
		Manager: manager, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1", Time: &at, Subresource: subresource,
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(string(marshal(fieldSet(plain, 0)))),
	}
}

// fieldSet describes a value as managed fields do. The two outer levels exist whoever manages them.
func fieldSet(value any, depth int) map[string]any {
	set := map[string]any{}
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			set["f:"+name] = map[string]any{}
			if !isAtomic(name) {
				set["f:"+name] = fieldSet(field, depth+1)
			}
		}
	case []any:
		for _, element := range value {
			object, _ := element.(map[string]any)
			for _, key := range []string{"uid", "mountPath", "containerPort", "type", "ip", "name"} {
				if id, ok := object[key]; ok {
					keys := map[string]any{key: id}
					if key == "containerPort" {
						keys["protocol"] = object["protocol"]
					}
					set["k:"+string(marshal(keys))] = map[string]any{}
					if key != "uid" {
						set["k:"+string(marshal(keys))] = fieldSet(object, depth+1)
					}
					break
				}
			}
		}
	}
	if len(set) > 0 && depth > 1 {
		set["."] = map[string]any{}
	}
	return set
}

func isAtomic(field string) bool {
	switch field {
	case "containerStatuses", "tolerations", "nodeSelector", "fieldRef", "secretKeyRef":
		return true
	}
	return false
}
