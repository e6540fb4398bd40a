// Embed makes a fleet of the contexts in a kubeconfig, in its own process. It lists the fleet's ConfigMaps with
// client-go, and counts them with a query.
//
//	go run . NAMESPACE
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/endpoints/request"
	registry "k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/fleet"
	"fleetlens.io/fleetlens/pkg/proxy"
	"fleetlens.io/fleetlens/pkg/search"
)

// me is the user of every request. A real server would put the one that it has authenticated in the context.
var me = &user.DefaultInfo{Name: "me"}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: embed NAMESPACE")
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, namespace string) error {
	kubeconfig, err := clientcmd.NewDefaultClientConfigLoadingRules().Load()
	if err != nil {
		return err
	}
	clusters := map[string]*rest.Config{}
	for name := range kubeconfig.Contexts {
		clusters[name], err = clientcmd.NewNonInteractiveClientConfig(*kubeconfig, name, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
		if err != nil {
			return err
		}
	}
	f, err := fleet.New(ctx, clusters, fleet.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	if err := list(ctx, f, namespace); err != nil {
		return err
	}
	return count(ctx, f, namespace)
}

// list serves the fleet as a Kubernetes API, and reads it like any cluster. The server is on loopback, but asks for
// no credentials, so it lasts only for this one list.
func list(ctx context.Context, f *fleet.Fleet, namespace string) error {
	scopes := proxy.New(ctx, f, proxy.Options{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		scopes.ServeHTTP(w, req.WithContext(request.WithUser(req.Context(), me)))
	}))
	defer server.Close()
	client, err := kubernetes.NewForConfig(&rest.Config{Host: server.URL + searchv1alpha1.ScopePath(fleetv1alpha1.ScopeQualified)})
	if err != nil {
		return err
	}
	configMaps, err := client.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, configMap := range configMaps.Items {
		fmt.Println(configMap.Name)
	}
	return nil
}

func count(ctx context.Context, f *fleet.Fleet, namespace string) error {
	queries := search.New(f, authorizerfactory.NewAlwaysAllowAuthorizer()).(registry.Creater) //nolint:misspell // its name upstream
	reply, err := queries.Create(request.WithUser(ctx, me), &searchv1alpha1.Query{Spec: searchv1alpha1.QuerySpec{
		Kinds: []string{"configmaps"}, Namespaces: []string{namespace}, GroupBy: []string{"cluster"},
	}}, nil, &metav1.CreateOptions{})
	if err != nil {
		return err
	}
	status := reply.(*searchv1alpha1.Query).Status
	for _, group := range status.Groups {
		fmt.Printf("%s has %d\n", group.Key["cluster"].Raw, group.Count)
	}
	for _, warning := range status.Warnings {
		fmt.Println("warning:", warning)
	}
	return nil
}
