package inventory

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const (
	argoNamespace = "argocd"
	// inClusterServer is how Argo CD writes its own cluster. From anywhere else, that address is another cluster or none.
	inClusterServer = "https://kubernetes.default.svc"
	inClusterName   = "in-cluster"
)

// argoConfig is the key "config" of a cluster's Secret.
type argoConfig struct {
	Username, Password, BearerToken string
	ProxyURL                        string
	TLSClientConfig                 struct {
		Insecure                  bool
		ServerName                string
		CAData, CertData, KeyData []byte
	}
	AWSAuthConfig      *argoAWS
	ExecProviderConfig *struct {
		Command, APIVersion string
		Args                []string
		Env                 map[string]string
		ProvideClusterInfo  bool
		Config              json.RawMessage
	}
}

type argoAWS struct{ ClusterName, RoleARN, Profile string }

func (h *hub) argoCD(ctx context.Context) (entries []*Entry, _ error) {
	secrets, err := h.kube.CoreV1().Secrets(h.Namespace).List(ctx, metav1.ListOptions{LabelSelector: "argocd.argoproj.io/secret-type=cluster"})
	if err != nil {
		return nil, err
	}
	var own []*Entry
	for _, secret := range secrets.Items {
		server := strings.TrimRight(string(secret.Data["server"]), "/")
		e := newEntry(secret.ObjectMeta, server)
		e.Title = cmp.Or(string(secret.Data["name"]), e.Title)
		e.connect = func(context.Context) (*Access, error) { return h.Consent.argoAccess(server, secret.Data["config"]) }
		if entries = append(entries, e); server == inClusterServer {
			own = append(own, e)
		}
	}
	settings, err := h.kube.CoreV1().ConfigMaps(h.Namespace).Get(ctx, "argocd-cm", metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return nil, err
	}
	// Argo CD has its own cluster even without a Secret for it, unless that is turned off.
	isOff := err == nil && settings.Data["cluster.inClusterEnabled"] == "false"
	hasItsName := slices.ContainsFunc(secrets.Items, func(secret corev1.Secret) bool { return secret.Name == inClusterName })
	if len(own) == 0 && !isOff && !hasItsName && !apierrors.IsNotFound(err) {
		e := newEntry(metav1.ObjectMeta{Namespace: h.Namespace, Name: inClusterName}, "")
		if err != nil {
			e.skip = "you may not read argocd-cm, which says whether Argo CD manages its own cluster"
		}
		e.isImplied = true
		own, entries = append(own, e), append(entries, e)
	}
	for _, e := range own {
		e.Server = h.Cluster.Host
		e.connect = func(context.Context) (*Access, error) { return &Access{Config: rest.CopyConfig(h.Cluster)}, nil }
		if isOff {
			e.skip = "Argo CD is set not to manage its own cluster"
		}
	}
	return entries, nil
}

// argoAccess takes the credentials in Argo CD's order: those for AWS, else a plugin's, else a token or a password.
func (c Consent) argoAccess(server string, text []byte) (*Access, error) {
	var config argoConfig
	if len(text) > 0 && json.Unmarshal(text, &config) != nil { // the error would quote a part of it
		return nil, errors.New(`the key "config" of its Secret is not the JSON that Argo CD reads`)
	}
	tls := config.TLSClientConfig
	cluster := &clientcmdapi.Cluster{
		Server: server, ProxyURL: config.ProxyURL, TLSServerName: tls.ServerName, InsecureSkipTLSVerify: tls.Insecure, CertificateAuthorityData: tls.CAData,
	}
	user := &clientcmdapi.AuthInfo{ClientCertificateData: tls.CertData, ClientKeyData: tls.KeyData}
	switch plugin := config.ExecProviderConfig; {
	case config.AWSAuthConfig != nil:
		var err error
		if user.Exec, err = c.awsPlugin(config.AWSAuthConfig); err != nil {
			return nil, err
		}
	case plugin != nil:
		user.Exec = &clientcmdapi.ExecConfig{APIVersion: plugin.APIVersion, Command: plugin.Command, Args: plugin.Args, ProvideClusterInfo: plugin.ProvideClusterInfo}
		for _, name := range slices.Sorted(maps.Keys(plugin.Env)) {
			user.Exec.Env = append(user.Exec.Env, clientcmdapi.ExecEnvVar{Name: name, Value: plugin.Env[name]})
		}
		if len(plugin.Config) > 0 {
			cluster.Extensions = map[string]runtime.Object{execExtension: &runtime.Unknown{Raw: plugin.Config, ContentType: runtime.ContentTypeJSON}}
		}
	default:
		user.Token, user.Username, user.Password = config.BearerToken, config.Username, config.Password
	}
	return c.fromSecret(cluster, user)
}

// awsValue is neither a flag nor a file:// URL, which the aws command would read.
var awsValue = regexp.MustCompile(`^\w[\w+=,.@:/-]*$`)

// awsPlugin returns Argo CD's own helper if that is allowed. Otherwise it returns the aws command, which makes the same
// token, and which people have outside Argo CD's image.
func (c Consent) awsPlugin(aws *argoAWS) (*clientcmdapi.ExecConfig, error) {
	var flags []string
	for _, flag := range [][2]string{{"--cluster-name", aws.ClusterName}, {"--role-arn", aws.RoleARN}, {"--profile", aws.Profile}} {
		if flag[1] == "" {
			continue
		} else if !awsValue.MatchString(flag[1]) || strings.Contains(flag[1], "://") {
			return nil, fmt.Errorf("its awsAuthConfig has a value for %s that is no name", flag[0])
		}
		flags = append(flags, flag[:]...)
	}
	plugin := &clientcmdapi.ExecConfig{APIVersion: "client.authentication.k8s.io/v1beta1", Command: "argocd-k8s-auth", Args: append([]string{"aws"}, flags...)}
	if !c.allows(plugin.Command, plugin.Args) {
		plugin.Command, plugin.Args = "aws", slices.Concat([]string{"eks", "get-token"}, flags, []string{"--output", "json"})
	}
	return plugin, nil
}
