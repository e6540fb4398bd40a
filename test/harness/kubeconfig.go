package harness

import (
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// WriteKubeconfig writes a kubeconfig with a context for each config.
func WriteKubeconfig(path, current string, contexts map[string]*rest.Config) error {
	file := clientcmdapi.NewConfig()
	file.CurrentContext = current
	for name, config := range contexts {
		file.Clusters[name] = &clientcmdapi.Cluster{
			Server:                   config.Host,
			CertificateAuthorityData: config.CAData,
			TLSServerName:            config.ServerName,
		}
		file.AuthInfos[name] = &clientcmdapi.AuthInfo{
			ClientCertificateData: config.CertData,
			ClientKeyData:         config.KeyData,
			Token:                 config.BearerToken,
		}
		file.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	}
	return clientcmd.WriteToFile(*file, path)
}
