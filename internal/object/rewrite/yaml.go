package rewrite

import (
	"bytes"
	"fmt"

	goyaml "go.yaml.in/yaml/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"
)

// maxAliasedBytes is how much text a body's aliases may add to it. The parser bounds only their number, so a
// thousand aliases of one long string would become gigabytes of JSON.
const maxAliasedBytes = 3 << 20

func yamlToJSON(data []byte) ([]byte, error) {
	var value any
	if bytes.ContainsRune(data, '*') && goyaml.Unmarshal(data, &value) == nil && textSize(value) > len(data)+maxAliasedBytes {
		return nil, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("the body's YAML aliases add more than %d bytes to it", maxAliasedBytes))
	}
	data, err := yaml.YAMLToJSONStrict(data)
	if err != nil {
		return nil, apierrors.NewBadRequest("the body is not valid YAML: " + err.Error())
	}
	return data, nil
}

func textSize(value any) (size int) {
	switch value := value.(type) {
	case string:
		return len(value)
	case []any:
		for _, element := range value {
			size += textSize(element)
		}
	case map[any]any:
		for key, element := range value {
			size += textSize(key) + textSize(element)
		}
	}
	return size
}
