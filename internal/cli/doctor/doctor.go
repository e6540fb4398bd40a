// Package doctor follows a request from the host to each member, as a client of the API, and says where it would
// stop and what to do about it.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/api/apiservice"
	"fleetlens.io/fleetlens/internal/member/access"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
)

// Verdict is how a link fared.
type Verdict string

// The verdicts. A Note is a link that the caller may not look at, or a limit that may be meant.
const (
	OK     Verdict = "ok"
	Note   Verdict = "note"
	Broken Verdict = "BROKEN"
)

// Finding is the state of one link of the chain.
type Finding struct {
	Link    string
	Verdict Verdict
	Detail  string
	// Fix is set if the link is broken, and for some notes.
	Fix string
}

const installIt = "Install the Helm chart in this cluster, or name the host with --context. To examine your kubeconfig's clusters without one, pass --contexts '*'."

func ok(format string, args ...any) Finding {
	return Finding{Verdict: OK, Detail: fmt.Sprintf(format, args...)}
}

func note(format string, args ...any) Finding {
	return Finding{Verdict: Note, Detail: fmt.Sprintf(format, args...)}
}

func broken(detail any, fix string, args ...any) Finding {
	return Finding{Verdict: Broken, Detail: fmt.Sprint(detail), Fix: fmt.Sprintf(fix, args...)}
}

// Options says whose chain to walk.
type Options struct {
	// Caller looks at the installation. Root and InScope reach the host and the scope as the person examined.
	Caller, Root, InScope *rest.Config
	Scope                 string
	// Namespace is where the person should be able to list pods.
	Namespace string
	// Members are those that must all work. Empty means those of the scope, where rights in one are enough.
	Members []string
	// Hostless is set if the fleet is known to be made of a kubeconfig.
	Hostless bool
	// Checked, if set, is given the members that were examined.
	Checked func(...searchv1alpha1.Member)
}

type examination struct {
	Options
	caller              kubernetes.Interface
	objects             dynamic.Interface
	fleet               versioned.Interface
	person, personScope kubernetes.Interface

	// user is empty if there is no host, as with fleetlens local.
	user    string
	members []searchv1alpha1.Member
	// clusters is empty if the caller may not list them.
	clusters []fleetv1alpha1.Cluster
}

// Examine walks the chain as far as the first broken link, and from the server on, that of each member.
func Examine(ctx context.Context, options Options) ([]Finding, error) {
	e := &examination{Options: options}
	var errs [5]error
	e.caller, errs[0] = kubernetes.NewForConfig(options.Caller)
	e.objects, errs[1] = dynamic.NewForConfig(options.Caller)
	e.fleet, errs[2] = versioned.NewForConfig(options.Caller)
	e.person, errs[3] = kubernetes.NewForConfig(options.Root)
	e.personScope, errs[4] = kubernetes.NewForConfig(options.InScope)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	var findings []Finding
	for _, link := range []struct {
		name      string
		needsHost bool
		check     func(context.Context) Finding
	}{
		{"host", false, e.checkHost},
		{"APIService", true, e.checkAPIService},
		{"server", false, e.checkServer},
		{"scope", true, e.checkScope},
		{"registries", true, e.checkRegistries},
		{"members", false, e.checkMembers},
	} {
		if link.needsHost && e.user == "" {
			continue
		}
		finding := link.check(ctx)
		finding.Link = link.name
		if findings = append(findings, finding); finding.Verdict == Broken {
			return findings, nil
		}
	}
	if e.Checked != nil {
		e.Checked(e.members...)
	}
	return append(findings, e.checkEachMember(ctx)...), nil
}

func (e *examination) checkHost(ctx context.Context) Finding {
	if e.Hostless {
		return ok("none is in use: the members are the contexts of your kubeconfig")
	}
	review, err := e.person.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return note("%s cannot say who you are, so it is taken for fleetlens local", e.Root.Host)
	case apierrors.IsUnauthorized(err):
		return broken(err, "%sLog in to the host again.", adviceFor(unknownCallerSymptoms, e.Root.Host))
	case apierrors.IsForbidden(err):
		return broken(err, "Log in to the host. To use --as, you need its permission to impersonate.")
	case err != nil:
		return broken(err, "%sCheck that the current context, or --context, is the host's, and that kubectl reaches it. "+
			"While the host is down, fleetlens local serves the clusters of your own kubeconfig without it.", adviceFor(loginSymptoms, err.Error()))
	}
	info := review.Status.UserInfo
	if _, err := access.NewIdentity(&user.DefaultInfo{Name: info.Username, Groups: info.Groups}); err != nil {
		return broken(err, "Log in to the host under another name.")
	}
	e.user = info.Username
	finding := ok("%s knows user %q, in groups %q", e.Root.Host, info.Username, info.Groups)
	if advice := SessionNameAdvice(info); advice != "" {
		finding.Verdict, finding.Fix = Note, "Do not bind your own name: "+advice
	}
	return finding
}

func (e *examination) checkAPIService(ctx context.Context) Finding {
	object, err := e.objects.Resource(apiservice.Resource).Get(ctx, apiservice.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsForbidden(err):
		return note("you may not read it")
	case apierrors.IsNotFound(err):
		return broken(err, installIt)
	}
	var service struct {
		Spec struct {
			Service struct {
				Namespace string `json:"namespace"`
				Name      string `json:"name"`
			} `json:"service"`
		} `json:"spec"`
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &service)
	}
	if err != nil {
		return broken(err, "Check the health of the host.")
	}
	namespace, name := service.Spec.Service.Namespace, service.Spec.Service.Name
	available := meta.FindStatusCondition(service.Status.Conditions, "Available")
	switch {
	case available == nil:
		return broken("the host has not checked it yet", "Try again in a few seconds.")
	case available.Status == metav1.ConditionTrue:
		return ok("it is available, at Service %s/%s", namespace, name)
	case available.Reason == "ServiceNotFound", available.Reason == "ServicePortError":
		return broken(available.Message, "Restore the Service with helm upgrade. If Fleetlens is gone, run kubectl delete apiservice %s.", apiservice.Name)
	case available.Reason == "FailedDiscoveryCheck":
		return broken(available.Message, "%sLet the host's kube-apiserver reach the server's port, through firewalls and network policies, "+
			"and read kubectl -n %s logs service/%s.", adviceFor(unreachableServerSymptoms, e.hostPlatform()+" "+available.Message), namespace, name)
	}
	why := e.whyNoPod(ctx, namespace, name)
	return broken(strings.TrimSuffix(available.Message+": "+why, ": "), "%sNo pod of the server is ready. See why with kubectl -n %s describe pods, and kubectl -n %[2]s logs service/%s.",
		adviceFor(refusedPodSymptoms, why), namespace, name)
}

func (e *examination) checkServer(ctx context.Context) Finding {
	err := e.caller.Discovery().RESTClient().Get().AbsPath("/apis", searchv1alpha1.SchemeGroupVersion.String()).MaxRetries(0).Do(ctx).Error()
	switch {
	case err == nil:
		return ok("it serves %s", searchv1alpha1.SchemeGroupVersion)
	case apierrors.IsNotFound(err):
		return broken(err, installIt)
	// The host does not verify the certificate when it checks that the APIService is available.
	case strings.Contains(err.Error(), "x509"):
		return broken(err, "The APIService's caBundle does not match the server's certificate. The server, or cert-manager, publishes it: "+
			"read its log, and keep other tools from writing that field.")
	case apierrors.IsUnauthorized(err), apierrors.IsForbidden(err):
		return broken(err, "The server does not believe the host. The host's kube-apiserver needs its --requestheader-* and --proxy-client-* flags.")
	}
	return broken(err, "Check that the server's pod is running, and read its log.")
}

func (e *examination) checkScope(ctx context.Context) Finding {
	allowed, err := MayUseScope(ctx, e.person, e.Scope)
	switch {
	case err != nil:
		return broken(err, "Check the health of the host.")
	case !allowed:
		return broken(fmt.Sprintf("the host does not let %q use scope %s", e.user, e.Scope),
			"Try another --scope, or have an administrator run %s --scope %s.", e.grantCommand("CLUSTER"), e.Scope)
	}
	return ok("the host lets %q use scope %s", e.user, e.Scope)
}

func (e *examination) checkRegistries(ctx context.Context) Finding {
	registries, err := e.fleet.FleetV1alpha1().ResourceRegistries().List(ctx, metav1.ListOptions{})
	switch {
	case apierrors.IsForbidden(err):
		return note("you may not read them")
	case err != nil:
		return broken(err, "Apply the CRDs in artifacts/crds.")
	case len(registries.Items) == 0:
		return broken("there is no ResourceRegistry, so nothing is served", "Create one, or set the chart's defaultRegistry.enabled.")
	}
	var names []string
	for _, r := range registries.Items {
		// A registry may wait for a member, whose own link says why.
		if ready := meta.FindStatusCondition(r.Status.Conditions, fleetv1alpha1.ConditionReady); ready != nil && ready.Reason == "InvalidSpec" {
			return broken(r.Name+": "+ready.Message, "Correct it with kubectl edit resourceregistries.fleetlens.io %s.", r.Name)
		}
		names = append(names, r.Name)
	}
	return ok("%s", strings.Join(names, ", "))
}
