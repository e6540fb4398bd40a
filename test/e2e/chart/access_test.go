package chart

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/harness"
)

// growAccess grants by selector as someone whose fleet identity may bind no role, so that their own contexts are needed.
func (in *installation) growAccess() {
	const grant = "sre --group --role cluster-admin --cluster-selector env=prod -A"
	in.Fleetlens("grant %s", grant).Succeeds("Using your context m1 for east", "member/east: clusterrolebinding/")
	in.Kubectl("label clusters.fleetlens.io west env=prod").Succeeds()
	in.Fleetlens("grants").Succeeds("sre Group cluster-admin (all) env=prod Granted east", "sre Group cluster-admin (all) env=prod NotReached west",
		in.user+" User edit (all) - MemberOnly east,west", "To reach the rest: fleetlens grant sre --role cluster-admin --cluster-selector env=prod -A --group")

	hostOnly := fleet.NewShell(in.t, map[string]*rest.Config{"host": in.host.ConfigAs(in.user, "system:masters")})
	hostOnly.Fleetlens("grant %s", grant).Fails("is forbidden", "--member-context west=CONTEXT")
	hostOnly.Fleetlens("grants sre --require-complete").Fails("the grants in east are not checked", "Unchecked east")

	in.Fleetlens("grant %s --member-context m2,m1", grant).Succeeds("member/west: clusterrolebinding/")
	in.Kubectl("label clusters.fleetlens.io west env-").Succeeds()
	in.Fleetlens("grants sre").Succeeds("Granted east", "NoLongerSelected west")
	hostOnly.Fleetlens("revoke %s", grant).Fails("the role stays in the members that were not reached")
	hostOnly.Fleetlens("grants sre").Succeeds("env=prod Unchecked east,west", "To take all of it back: fleetlens revoke sre")
	in.Fleetlens("grants sre").Succeeds("MemberOnly east,west", "To take all of it back")
	in.Fleetlens("revoke %s", grant).Succeeds("member/east: clusterrolebinding/", "member/west: clusterrolebinding/", "host: clusterrole/fleetlens-selector-grant-")
	in.Fleetlens("grants sre").Succeeds("No grants found")

	in.Fleetlens("grant bob --role view --cluster-selector env=prdo -A").Succeeds("picks no member yet")
	in.Fleetlens("grants bob").Succeeds("env=prdo NoMember")
	in.Fleetlens("revoke bob --role view --cluster-selector env=prdo -A").Succeeds()

	in.overlapSelectors()
	in.tellTwinsApart()

	in.Fleetlens("grant arn:aws:sts::1:assumed-role/sre/session-7 --role view --cluster east -A --dry-run").Succeeds("AWS session", "--group")
}

// overlapSelectors gives east one role by two selectors.
func (in *installation) overlapSelectors() {
	const grant = "ops --group --role cluster-admin -A"
	in.Fleetlens("grant %s --cluster-selector env=prod", grant).Succeeds()
	in.Fleetlens("grant %s --cluster-selector fleetlens.io/joined-as --scope view", grant).Succeeds()
	in.Fleetlens("revoke %s --cluster east --dry-run", grant).Succeeds("the grant by the selector env=prod still picks east", "member/east: clusterrolebinding/")
	in.Fleetlens("revoke %s --cluster-selector fleetlens.io/joined-as", grant).Succeeds(
		"Skipping east, which the grant by the selector env=prod still covers", "differ in --scope", "member/west: clusterrolebinding/")
	in.Fleetlens("grants ops").Succeeds("env=prod Granted east")
	in.Kubectl("delete clusterroles -l fleetlens.io/granted-in=east").Succeeds()
	in.Fleetlens("grants ops").Succeeds("env=prod MemberOnly east")
	in.Fleetlens("revoke %s --cluster-selector env=prod", grant).Succeeds("member/east: clusterrolebinding/")
}

// tellTwinsApart adds a member with east's UID, whose address no context has.
func (in *installation) tellTwinsApart() {
	in.Fleetlens("join dr --member-context m1 --dry-run").Succeeds("without --dry-run, this would fail: this cluster is already the member east")
	in.Fleetlens("join dr --member-context m1 --allow-twin --endpoint %s", strings.Replace(in.m1.Config.Host, "127.0.0.1", "localhost", 1)).Succeeds("dr is ready")
	for _, verb := range []string{"grant", "revoke"} {
		in.Fleetlens("%s alice --role cluster-admin --cluster dr -A", verb).Fails("the member east has the same UID", "--member-context dr=CONTEXT")
	}
	in.Fleetlens("grant alice --role cluster-admin --cluster east,dr -A --member-context m1,dr=m1 --dry-run=server").Succeeds("Using your context m1 for east", "member/dr:")
	in.Fleetlens("grant alice --role cluster-admin --cluster dr -A --member-context dr=m1").Succeeds()
	in.Fleetlens("unjoin dr --member-context m1").Succeeds()
	in.Fleetlens("grants alice").Succeeds("Left dr", "OtherName east", "which was made for it as dr")
	in.Fleetlens("revoke alice --role cluster-admin --cluster dr -A --member-context m1").Succeeds("member/dr:")
}

// loseGrants narrows west, and deletes a role there, after both have been granted.
func (in *installation) loseGrants() {
	grants := []string{"bob --role view", "dev --group --role view", "sre --group --role short-lived"}
	in.Kubectl("--context m2 create clusterrole short-lived --verb get --resource pods").Succeeds()
	for _, grant := range grants {
		in.Fleetlens("grant %s --cluster west -A --member-context m2", grant).Succeeds()
	}
	in.Kubectl("--context m2 delete clusterrole short-lived").Succeeds()
	in.narrow()
	in.Fleetlens("grants").Succeeds("bob User view (all) - Ineffective west", "dev Group view (all) - Ineffective west", "sre Group short-lived (all) - Ineffective west",
		`user "bob" is not sent to west`, `group "dev" is not sent to west`, "west has no ClusterRole short-lived", in.user+" User edit (all) - MemberOnly east,west")
	in.Fleetlens("grant carol --role view --cluster west -A --member-context m2").Fails("with the user in --impersonate-users")
	for _, grant := range grants {
		in.Fleetlens("revoke %s --cluster west -A --member-context m2", grant).Succeeds()
	}
}

func (in *installation) hostTokens() map[string]string {
	tokens := map[string]string{}
	for _, name := range []string{"east-reader", "east-impersonator", "west-reader", "west-impersonator"} {
		secret, err := in.host.Client.CoreV1().Secrets(harness.Namespace).Get(in.t.Context(), name, metav1.GetOptions{})
		harness.Must(in.t, err)
		tokens[name] = string(secret.Data["token"])
	}
	return tokens
}

// settings returns all that a join has set but the tokens.
func (in *installation) settings() string {
	return in.Kubectl("get clusters.fleetlens.io -o jsonpath={.items[*].spec}{.items[*].metadata.labels}").Succeeds() +
		in.Kubectl("--context m2 get clusterroles,clusterrolebindings -l fleetlens.io/joined-as=west -o yaml").Succeeds()
}

func (in *installation) rotate() {
	settings, old := in.settings(), in.hostTokens()
	in.Fleetlens("rotate --all-clusters --dry-run").Succeeds("east: tokens replaced (dry run)")
	if !maps.Equal(old, in.hostTokens()) {
		in.t.Fatal("a dry run has replaced a token")
	}

	// A get goes to the member with the impersonator's token, each time.
	config := in.host.ConfigAs(in.user, "system:masters")
	config.Host += searchv1alpha1.ScopePath("east")
	ctx, stop := context.WithCancel(in.t.Context())
	var load sync.WaitGroup
	load.Go(func() {
		for pods := kubernetes.NewForConfigOrDie(config).CoreV1().Pods(in.namespace); ctx.Err() == nil; {
			if _, err := pods.Get(in.t.Context(), "in-east", metav1.GetOptions{}); err != nil {
				in.t.Errorf("a request failed during the rotation: %v", err)
				return
			}
		}
	})
	defer load.Wait()
	defer stop()
	in.Fleetlens("rotate --all-clusters --overlap 2s").Succeeds("east: tokens replaced", "west: tokens replaced")
	fresh := in.hostTokens()
	for name, token := range old {
		member := in.m1
		if strings.HasPrefix(name, "west") {
			member = in.m2
		}
		config := rest.AnonymousClientConfig(member.Config)
		config.BearerToken = token
		harness.Eventually(in.t, func(context.Context) error {
			if _, err := kubernetes.NewForConfigOrDie(config).Discovery().ServerVersion(); !apierrors.IsUnauthorized(err) {
				return errors.New("the old token of " + name + " still works")
			}
			return nil
		})
	}
	if in.settings() != settings || slices.Contains(slices.Collect(maps.Values(fresh)), "") {
		in.t.Errorf("the rotation has changed\n%s\nto\n%s", settings, in.settings())
	}

	// To make a Secret of the first name again would bring the first token back.
	if out := in.Fleetlens("join east --member-context m1 --grant edit --labels env=prod"); out.Check(true) != nil || strings.Contains(out.Stderr, "Warning") {
		in.t.Errorf("a join that changes nothing says %s", out.Stderr)
	}
	if !maps.Equal(fresh, in.hostTokens()) {
		in.t.Error("a join has replaced the new tokens")
	}
	in.Kubectl("--context m1 delete clusterrolebinding fleetlens-east-reader").Succeeds()
	in.Fleetlens("join east --member-context m1 --labels env=prod").Succeeds()
	if !maps.Equal(fresh, in.hostTokens()) {
		in.t.Error("a join without the reader's binding has replaced the new tokens")
	}

	// Someone who may read next to nothing can still print the objects.
	in.Kubectl("--context m1 create clusterrole guest --verb get --resource namespaces").Succeeds()
	in.Kubectl("--context m1 create clusterrolebinding guest --clusterrole guest --user %s-guest", in.user).Succeeds()
	defer func() { in.Kubectl("--context m1 delete clusterrole,clusterrolebinding guest").Succeeds() }()
	in.Eventually(func() harness.Outcome { return in.Kubectl("--context m1 --as %s-guest get namespace default", in.user) }, true)
	guest := fleet.NewShell(in.t, map[string]*rest.Config{"host": in.host.ConfigAs(in.user + "-guest"), "m1": in.m1.ConfigAs(in.user + "-guest")})
	printed := guest.Fleetlens("join east --member-context m1 --dry-run").Succeeds("the reader's token gets the new name", "not all that this would change")
	if !strings.Contains(printed, "secret/fleetlens-east-reader-") || strings.Contains(printed, "secret/fleetlens-east-reader ") {
		in.t.Errorf("the token's Secret has its first name again:\n%s", printed)
	}
}

// rejoin leaves out the flags that have narrowed west, and moves its accounts.
func (in *installation) rejoin() {
	narrow := "join west --member-context m2 --resources po,deployments.apps --impersonate-users " + in.user + " --impersonate-groups sre"
	in.dropFlags()
	in.Fleetlens("%s --writes None --labels tier=pci", narrow).Succeeds()
	settings := in.settings()
	printed := in.Answer("n", "join west --member-context m2")
	printed.Fails("the label tier=pci is dropped", "--writes goes from None to Any", "all of a caller's groups are sent, and not only sre",
		"fleetlens-west-reader may also list and watch every resource, Secrets included", "fleetlens-west-impersonator may also impersonate all users", "nothing was changed")
	if in.settings() != settings {
		in.t.Error("a join that was declined has changed something")
	}
	in.Kubectl("--context m2 delete clusterrolebinding fleetlens-west-reader").Succeeds()
	in.Fleetlens("%s --member-namespace fleetlens-access", narrow).Succeeds("--writes goes from None to Any", "west is ready", "serviceaccount/fleetlens-west-reader deleted")
	if left := in.Kubectl("--context m2 -n kube-system get secrets,serviceaccounts -o name").Succeeds(); strings.Contains(left, "west") {
		in.t.Errorf("kube-system is left with:\n%s", left)
	}
	in.Kubectl("--context m2 delete clusterrolebinding fleetlens-west-reader").Succeeds()
	in.Fleetlens("join west --member-context m2 --dry-run").Succeeds("fleetlens-west-impersonator may also impersonate all users", "all of a caller's groups are sent")
}

// dropFlags leaves out the flags that neither the Cluster nor the accounts' roles show.
func (in *installation) dropFlags() {
	const join = "join west --member-context m2"
	bundle := filepath.Join(in.t.TempDir(), "ca.crt")
	other, _, err := certutil.GenerateSelfSignedCertKey("other.test", nil, nil)
	harness.Must(in.t, err)
	harness.Must(in.t, os.WriteFile(bundle, slices.Concat(in.m2.CA.Bundle, other), 0o600))
	in.Fleetlens("%s --virtual-node-namespaces %s --member-ca-file %s", join, in.namespace, bundle).Succeeds()
	// This server has no plugins, so their role stands for a join with --pod-plugins.
	harness.Must(in.t, in.m2.Apply(in.t.Context(),
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: fleetlens-west-plugins, labels: {fleetlens.io/joined-as: west}}}"))
	in.Fleetlens(join).Succeeds("--virtual-node-namespaces loses "+in.namespace, "--pod-plugins is dropped", "other certificate authorities for the member",
		"rolebinding/fleetlens-west-virtual-nodes deleted", "clusterrole/fleetlens-west-plugins deleted")
}
