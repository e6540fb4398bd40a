package inventory

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"fleetlens.io/fleetlens/internal/cli/shell"
	"fleetlens.io/fleetlens/internal/source/kubeconfig"
)

// execExtension is the extension of a kubeconfig's cluster that its credential plugin is told of.
const execExtension = "client.authentication.k8s.io/exec"

// Consent is what the user lets a Secret run on their machine.
type Consent struct {
	// Commands are each a command, exactly as the Secret writes it, and globs for as many of its first arguments as
	// matter, with spaces between.
	Commands []string
	// Env has the names of the variables that a Secret may set for a command.
	Env []string
}

func (c Consent) allows(command string, args []string) bool {
	return slices.ContainsFunc(c.Commands, func(line string) bool {
		words := strings.Fields(line)
		return line == command || len(words) > 0 && words[0] == command && len(words)-1 <= len(args) &&
			slices.EqualFunc(words[1:], args[:len(words)-1], func(glob, arg string) bool { return kubeconfig.Globs{glob}.Match(arg) })
	})
}

// check quotes no argument and no variable's value, since either may be a credential.
func (c Consent) check(plugin *clientcmdapi.ExecConfig) error {
	var lacking []string
	need := func(flag, value string) {
		lacking = append(lacking, shell.Command(flag, value))
	}
	if !c.allows(plugin.Command, plugin.Args) {
		need("--allow-command", plugin.Command)
	}
	for _, variable := range plugin.Env { // PATH or LD_PRELOAD would make an allowed command another
		if !slices.Contains(c.Env, variable.Name) {
			need("--allow-env", variable.Name)
		}
	}
	if len(lacking) > 0 {
		return fmt.Errorf("its Secret would run a command on this machine: read the Secret, and if you trust it, pass %s", strings.Join(lacking, " "))
	}
	return nil
}

// fromSecret is access for a user that a Secret describes.
func (c Consent) fromSecret(cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) (*Access, error) {
	if user.AuthProvider != nil {
		return nil, fmt.Errorf("its Secret names the auth provider %q, which may read local files and is never used: join it with a context of your own", user.AuthProvider.Name)
	}
	if user.Exec != nil {
		if err := c.check(user.Exec); err != nil {
			return nil, err
		}
		user.Exec.InstallHint = "" // it would pass for our advice
	}
	return access(cluster, user)
}

// access turns the two halves of a kubeconfig into a client's config, without a look at any file that they name.
func access(cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) (*Access, error) {
	for _, file := range []struct{ field, path string }{
		{"certificate-authority", cluster.CertificateAuthority}, {"tokenFile", user.TokenFile},
		{"client-certificate", user.ClientCertificate}, {"client-key", user.ClientKey},
	} {
		if file.path != "" {
			return nil, fmt.Errorf("its %s is a local file, which no inventory may have read: join it with a context of your own", file.field)
		}
	}
	// client-go's errors would quote these, and a password in them.
	if err := checkServer(cluster.Server); err != nil {
		return nil, err
	}
	proxy, err := url.Parse(cluster.ProxyURL)
	if err != nil || cluster.ProxyURL != "" && !slices.Contains([]string{"http", "https", "socks5"}, proxy.Scheme) {
		return nil, errors.New("its proxy is not an http, https or socks5 URL")
	}
	if user.Exec != nil {
		user.Exec.InteractiveMode = clientcmdapi.NeverExecInteractiveMode
	}
	const name = "entry"
	config, err := clientcmd.NewNonInteractiveClientConfig(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: cluster}, AuthInfos: map[string]*clientcmdapi.AuthInfo{name: user},
		Contexts: map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
	}, name, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	a := &Access{Config: config}
	if proxy.User == nil {
		a.ServerProxy = cluster.ProxyURL
	}
	return a, kubeconfig.ObeyKuberc(config)
}

func checkServer(server string) error {
	if address, err := url.Parse(server); err != nil || address.Scheme != "https" || address.Host == "" || address.User != nil {
		return errors.New("its server is not an https URL without a password")
	}
	return nil
}
