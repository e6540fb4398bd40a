package kubeconfig

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"
	"k8s.io/client-go/plugin/pkg/client/auth/exec"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// ObeyKuberc has a config run its credential plugin only if the user's kuberc allows that.
func ObeyKuberc(config *rest.Config) (err error) {
	if config.ExecProvider != nil {
		config.ExecProvider = config.ExecProvider.DeepCopy()
		config.ExecProvider.PluginPolicy, err = pluginPolicy()
	}
	return err
}

// pluginPolicy returns which credential plugins the user's kuberc allows. It finds that file as kubectl does. One
// that cannot be read is an error, since it may forbid some.
func pluginPolicy() (policy clientcmdapi.PluginPolicy, _ error) {
	named := os.Getenv("KUBERC")
	if named == "off" || os.Getenv("KUBECTL_KUBERC") == "false" {
		return policy, nil
	}
	path := cmp.Or(named, filepath.Join(clientcmd.RecommendedConfigDir, "kuberc"))
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) && named == "" {
		return policy, nil
	} else if err != nil {
		return policy, fmt.Errorf("reading kuberc: %w", err)
	}
	defer file.Close()
	// The file may have a document for each version of its format.
	for decoder := yaml.NewDecoder(file); policy.PolicyType == "" && policy.Allowlist == nil; {
		var preference struct {
			Policy    clientcmdapi.PolicyType          `yaml:"credentialPluginPolicy"`
			Allowlist []struct{ Command, Name string } `yaml:"credentialPluginAllowlist"`
		}
		if err := decoder.Decode(&preference); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return policy, fmt.Errorf("%s: %w", path, err)
		}
		policy.PolicyType = preference.Policy
		for _, entry := range preference.Allowlist {
			policy.Allowlist = append(policy.Allowlist, clientcmdapi.AllowlistEntry{Command: cmp.Or(entry.Command, entry.Name)})
		}
	}
	if err := exec.ValidatePluginPolicy(policy); err != nil {
		return policy, fmt.Errorf("%s: %w", path, err)
	}
	return policy, nil
}
