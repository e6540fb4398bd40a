// Package provider reads the file of credential plugins that ClusterProfile's consumers share, and runs them for a
// server. Only that file says what is run.
package provider

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	clientauthenticationv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	clientauthenticationv1beta1 "k8s.io/client-go/pkg/apis/clientauthentication/v1beta1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"
)

// Provider is an entry of the file.
type Provider struct {
	Name       string                   `json:"name"`
	ExecConfig *clientcmdapi.ExecConfig `json:"execConfig"`
	// These say what a ClusterProfile may add to the command. A Cluster can add nothing, whatever they say.
	ArgsPolicy string `json:"profileSourcedCLIArgsPolicy"`
	EnvPolicy  string `json:"profileSourcedEnvVarsPolicy"`
}

// ReadFile reads JSON or YAML. It returns nothing for an empty path.
func ReadFile(path string) ([]Provider, error) {
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	providers, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return providers, nil
}

func parse(text []byte) ([]Provider, error) {
	// Decoded straight from YAML, an argument without quotes such as 1.10 would become another text.
	text, err := yaml.YAMLToJSONStrict(text)
	if err != nil {
		return nil, err
	}
	var file struct {
		Providers []Provider `json:"providers"`
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&file); err != nil {
		return nil, err
	} else if len(file.Providers) == 0 {
		return nil, errors.New("it has no providers")
	}
	for i, p := range file.Providers {
		if err := p.check(); err != nil {
			return nil, fmt.Errorf("the provider %q: %w", p.Name, err)
		} else if slices.ContainsFunc(file.Providers[:i], func(other Provider) bool { return other.Name == p.Name }) {
			return nil, fmt.Errorf("two providers are named %q", p.Name)
		}
	}
	return file.Providers, nil
}

func (p Provider) check() error {
	versions := []string{clientauthenticationv1.SchemeGroupVersion.String(), clientauthenticationv1beta1.SchemeGroupVersion.String()}
	switch {
	case p.Name == "":
		return errors.New("it has no name")
	case p.ExecConfig == nil || p.ExecConfig.Command == "":
		return errors.New("it has no execConfig.command")
	case !slices.Contains(versions, p.ExecConfig.APIVersion):
		return fmt.Errorf("execConfig.apiVersion is %q, and must be %s or %s", p.ExecConfig.APIVersion, versions[0], versions[1])
	case !slices.Contains([]string{"", "Ignore", "Append"}, p.ArgsPolicy):
		return fmt.Errorf("profileSourcedCLIArgsPolicy is %q, and must be Ignore or Append", p.ArgsPolicy)
	case !slices.Contains([]string{"", "Ignore", "AppendIfNotExists", "Replace"}, p.EnvPolicy):
		return fmt.Errorf("profileSourcedEnvVarsPolicy is %q, and must be Ignore, AppendIfNotExists or Replace", p.EnvPolicy)
	}
	return nil
}
