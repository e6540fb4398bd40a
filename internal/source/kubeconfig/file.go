package kubeconfig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const (
	// RootContext is the name of the written context for the server's root.
	RootContext = "fleetlens"
	// userName names the written user, and starts the names of the written clusters. By it they are told from the
	// user's own.
	userName = "fleetlens-local"
)

// File is the kubeconfig of a local server.
type File struct {
	Path string
	// Root is how the server is reached.
	Root *rest.Config
	// Current is the context that is current until the user chooses another.
	Current string

	// rename is os.Rename, unless a test has another.
	rename func(from, to string) error
}

// CheckFree returns an error unless path is missing, empty, or left over from a server that has ended.
func CheckFree(ctx context.Context, path string) error {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	content, err := os.ReadFile(path)
	if err != nil || len(bytes.TrimSpace(content)) == 0 {
		return err
	}
	// client-go takes any YAML without a kind for an empty kubeconfig.
	var header metav1.TypeMeta
	config, err := clientcmd.Load(content)
	if err != nil || yaml.Unmarshal(content, &header) != nil || header.Kind != "Config" || !isEmpty(others(config)) {
		return fmt.Errorf("%s holds something that fleetlens local did not write", path)
	}
	if config.Contexts[RootContext] == nil {
		return nil
	}
	root, err := clientcmd.NewNonInteractiveClientConfig(*config, RootContext, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil
	}
	root.Timeout = 500 * time.Millisecond
	if client, err := discovery.NewDiscoveryClientForConfig(root); err == nil && client.RESTClient().Get().AbsPath("/livez").Do(ctx).Error() == nil {
		return fmt.Errorf("%s belongs to another fleetlens local, which is running at %s", path, root.Host)
	}
	return nil
}

// Write writes a context for each scope, given with its namespace. It keeps what the user has since done to the
// file with kubectl config: the current context, namespaces, and entries of their own.
func (f *File) Write(namespaces map[string]string) error {
	before, err := clientcmd.LoadFromFile(f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		before = clientcmdapi.NewConfig()
	} else if err != nil {
		return err
	}
	config := others(before)
	if !f.wrote(before) {
		before = clientcmdapi.NewConfig()
	}
	add := func(name, path, namespace string) {
		if old := before.Contexts[name]; old != nil {
			namespace = old.Namespace
		}
		cluster := userName + "-" + name
		config.Clusters[cluster] = &clientcmdapi.Cluster{Server: f.Root.Host + path, CertificateAuthorityData: f.Root.CAData}
		if config.Contexts[name] == nil {
			config.Contexts[name] = &clientcmdapi.Context{Cluster: cluster, AuthInfo: userName, Namespace: namespace}
		}
	}
	add(RootContext, "", "")
	for scope, namespace := range namespaces {
		add(scope, searchv1alpha1.ScopePath(scope), namespace)
	}
	config.AuthInfos[userName] = &clientcmdapi.AuthInfo{Token: f.Root.BearerToken}
	// A current context whose member has left stays current: the next command must fail, not go to the whole fleet.
	config.CurrentContext = before.CurrentContext
	if config.CurrentContext == "" {
		config.CurrentContext = f.Current
	}
	return f.replace(config)
}

// Remove removes what Write wrote, and the file if that was all.
func (f *File) Remove() error {
	config, err := clientcmd.LoadFromFile(f.Path)
	if err != nil || !f.wrote(config) {
		return nil // it is no longer this server's
	}
	if config = others(config); !isEmpty(config) {
		return f.replace(config)
	}
	return os.Remove(f.Path)
}

func (f *File) wrote(config *clientcmdapi.Config) bool {
	user := config.AuthInfos[userName]
	return user != nil && user.Token == f.Root.BearerToken
}

// replace writes by renaming, so that no client reads half a file, and the mode is 0600 whatever it was before.
func (f *File) replace(config *clientcmdapi.Config) error {
	content, err := clientcmd.Write(*config)
	if err != nil {
		return err
	}
	if present, _ := os.ReadFile(f.Path); bytes.Equal(present, content) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(f.Path), 0o700); err != nil {
		return err
	}
	temporary, err := os.CreateTemp(filepath.Dir(f.Path), ".fleetlens-*")
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())
	_, err = temporary.Write(content)
	if err := errors.Join(err, temporary.Close()); err != nil {
		return err
	}
	rename := f.rename
	if rename == nil {
		rename = os.Rename
	}
	// Windows does not rename over a file that kubectl has open, but lets it be written.
	if err = rename(temporary.Name(), f.Path); errors.Is(err, fs.ErrPermission) && os.Chmod(f.Path, 0o600) == nil {
		return os.WriteFile(f.Path, content, 0o600)
	}
	return err
}

// others returns the entries of a kubeconfig that no local server wrote.
func others(config *clientcmdapi.Config) *clientcmdapi.Config {
	config = config.DeepCopy()
	delete(config.AuthInfos, userName)
	maps.DeleteFunc(config.Clusters, func(name string, _ *clientcmdapi.Cluster) bool { return strings.HasPrefix(name, userName+"-") })
	maps.DeleteFunc(config.Contexts, func(_ string, c *clientcmdapi.Context) bool { return c.AuthInfo == userName })
	return config
}

func isEmpty(config *clientcmdapi.Config) bool {
	return len(config.AuthInfos)+len(config.Clusters)+len(config.Contexts) == 0
}
