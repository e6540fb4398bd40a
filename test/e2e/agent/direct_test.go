//go:build !race

package agent

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/member/satoken"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

const joinRenewed = "join m2 --member-context m2 --token-lifetime 1h --impersonate-users admin"

// awaitRenewed returns the token of a host's Secret, once the server has renewed it.
func awaitRenewed(t *testing.T, name string) (token string) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		secret, err := fleet.Host.Client.CoreV1().Secrets(harness.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		var isRenewed bool
		if token, isRenewed = satoken.Current(secret); !isRenewed {
			return fmt.Errorf("%s has not been renewed", name)
		}
		return nil
	})
	return token
}

// give puts a token in the host's Secret for one of m2's accounts, or a new one if token is empty.
func give(t *testing.T, role, token string) {
	t.Helper()
	if token == "" {
		token = edge.Kubectl().Must(t, "create", "token", "fleetlens-m2-"+role, "--namespace", harness.AgentNamespace)
	}
	fleet.Host.Kubectl().Must(t, "patch", "secret", "m2-"+role, "--namespace", harness.Namespace, "--patch", fmt.Sprintf(`{"stringData":{"token":%q}}`, token))
}

// mint asks m2, with a token and perhaps as another user, for a token of a role's account.
func mint(ctx context.Context, token, user, role string) error {
	config := rest.AnonymousClientConfig(edge.Config)
	config.BearerToken, config.Impersonate.UserName = token, user
	_, err := satoken.Request(ctx, kubernetes.NewForConfigOrDie(config).CoreV1(), harness.AgentNamespace, "fleetlens-m2-"+role, time.Hour)
	return err
}

func TestTheServerRenewsTokensUnnoticedAndSaysWhenItCannot(t *testing.T) {
	shell, ctx := operator(t), t.Context()
	t.Cleanup(func() { shell.Fleetlens("unjoin m2 --member-context m2").Succeeds() })
	shell.Fleetlens(joinRenewed).Succeeds("m2 is ready")
	harness.Must(t, fleet.WaitSynced(ctx))
	reader, impersonator := awaitRenewed(t, "m2-reader"), awaitRenewed(t, "m2-impersonator")
	left := time.Until(time.Unix(int64(fixture.Metric(t, "fleetlens_member_token_expiration_timestamp_seconds", `member="m2"`)), 0))
	if left > time.Hour || left < 50*time.Minute {
		t.Errorf("the tokens are good for %s", left)
	}
	renewer := member.Renewer(harness.AgentNamespace, "fleetlens-m2-impersonator")
	for what, err := range map[string]error{
		"the reader, for the impersonator": mint(ctx, reader, "", "impersonator"),
		"the impersonator as itself":       mint(ctx, impersonator, "", "impersonator"),
		"the renewer, for the reader":      mint(ctx, impersonator, renewer, "reader"),
	} {
		if !apierrors.IsForbidden(err) {
			t.Errorf("%s: got %v, want a refusal", what, err)
		}
	}
	shell.Kubectl("auth can-i update secret/m1 -n %s --as system:serviceaccount:%[1]s:fleetlens", harness.Namespace).Fails("no")

	live := kubernetes.NewForConfigOrDie(admin.Config("m2")).CoreV1().Namespaces()
	log, requests, failed := edge.Audit(), 0, make(chan error, 1)
	asking, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		var err error
		for ; err == nil && member.Pause(asking, 10*time.Millisecond, nil); requests++ {
			_, err = live.Get(ctx, "default", metav1.GetOptions{})
		}
		failed <- err
	}()
	for _, role := range []string{"reader", "impersonator", "reader", "impersonator"} {
		give(t, role, "")
		awaitRenewed(t, "m2-"+role)
	}
	events := fixture.AuditEvents(t, "m2", log)
	stop()
	if err := <-failed; err != nil || requests == 0 {
		t.Errorf("of %d requests during renewals, the last ended with %v", requests, err)
	}
	for _, event := range events {
		// A list of one object is a check of a watch.
		if event.Verb == "list" && strings.HasSuffix(event.User.Username, "m2-reader") && event.ObjectRef.Resource == "pods" && !strings.Contains(event.RequestURI+"&", "limit=1&") {
			t.Errorf("a renewal has led to a list: %s", event.RequestURI)
		}
	}

	shell.Kubectl("--context m2 delete clusterrole fleetlens-m2-reader:renewal").Succeeds()
	give(t, "reader", "")
	shell.Eventually(func() harness.Outcome { return shell.Fleetlens("status m2") }, true, "m2 True True", "m2-reader is valid until", "forbidden")
	shell.Fleetlens("doctor m2").Fails("RenewalFailed", "fleetlens join m2 again with --token-lifetime")
	fixture.Equal(t, "the metric of failure", fixture.Metric(t, "fleetlens_member_token_renewal_failing", `member="m2"`), 1)
	shell.Fleetlens(joinRenewed + ",harness --grant cluster-admin").Succeeds("m2 is ready")
	shell.Eventually(func() harness.Outcome { return shell.Fleetlens("status m2 -o yaml") }, true, "reason: Renewing")
	fleet.NewShell(t, map[string]*rest.Config{"host": fleet.Host.Config}).Fleetlens("rotate m2").Fails("cannot be replaced through the fleet")

	// No token expires in less than 10 minutes. The member refuses this one for its signature instead, with the same 401.
	claims := `{"sub":"system:serviceaccount:fleetlens-access:fleetlens-m2-impersonator","iat":1000000000,"exp":1000003600}`
	give(t, "impersonator", "e30."+base64.RawURLEncoding.EncodeToString([]byte(claims))+".c2ln")
	fixture.AwaitReason(t, "m2", "TokenExpired", "m2-impersonator expired at 2001-09-09T02:46:40Z")
	shell.Fleetlens("doctor m2").Fails("TokenExpired", "fleetlens rotate m2")
	harness.Must(t, mint(ctx, reader, "", "reader")) // so the member remembers that it is good
	shell.Fleetlens("rotate m2").Succeeds("tokens replaced")
	if a, b := mint(ctx, reader, "", "reader"), mint(ctx, impersonator, renewer, "impersonator"); !apierrors.IsUnauthorized(a) || !apierrors.IsUnauthorized(b) {
		t.Errorf("the tokens from before the rotation get %v and %v, when they ask for the new accounts'", a, b)
	}
	awaitRenewed(t, "m2-reader")
	awaitRenewed(t, "m2-impersonator")
	fixture.AwaitReason(t, "m2", "Ready", "")
	if text, err := os.ReadFile(fleet.Server.LogPath()); err != nil || strings.Contains(string(text), "eyJ") {
		t.Errorf("the server's log has a token, or %v", err)
	}
}

func TestAMemberGoesToAndFromTokensThatExpireAndLeavesNothing(t *testing.T) {
	shell := operator(t)
	t.Cleanup(func() { shell.Fleetlens("unjoin m2 --member-context m2") })
	edge.FillTokenSecrets(t)
	both := func() string { return joined(shell, "host") + joined(shell, "m2") }
	const lasting = "join m2 --member-context m2 --impersonate-users admin"
	shell.Fleetlens(lasting).Succeeds("m2 is ready")
	shell.Fleetlens(joinRenewed).Succeeds("m2 is ready")
	renewed := both()
	if strings.Contains(joined(shell, "m2"), "secret/") {
		t.Errorf("the member has a token's Secret:\n%s", renewed)
	}
	versions := func() (all string) {
		for _, context := range []string{"host", "m2"} {
			all += shell.Kubectl("--context %s get %s -A -l fleetlens.io/joined-as -o jsonpath={.items[*].metadata.resourceVersion}", context, joinedKinds).Succeeds()
		}
		return all
	}
	before := versions()
	shell.Answer("n", joinRenewed).Succeeds("m2 is ready")
	shell.Fleetlens("rotate m2 --dry-run").Succeeds("dry run")
	shell.Answer("n", lasting).Fails("--token-lifetime 1h0m0s is dropped", "nothing was changed")
	shell.Answer("n", lasting+" --token-lifetime 2h").Fails("--token-lifetime goes from 1h0m0s to 2h0m0s")
	printed := shell.Fleetlens(joinRenewed+" --dry-run -o yaml").Succeeds("kubectl create token fleetlens-m2-reader", "tokenLifetime:", "fleetlens:tokens:m2")
	if strings.Contains(printed, "service-account-token") || strings.Contains(printed, " token:") {
		t.Errorf("a token, or its Secret, is printed:\n%s", printed)
	}
	fixture.Equal(t, "the versions after a second join", versions(), before)

	shell.Fleetlens(lasting).Succeeds("m2 is ready")
	if left := both(); strings.Contains(left, ":renewal") || strings.Contains(left, ":tokens:") {
		t.Errorf("a right to renew is left:\n%s", left)
	}
	harness.Eventually(t, func(context.Context) error {
		if status := shell.Fleetlens("status m2 -o yaml").Succeeds() + shell.Kubectl("get clusters.fleetlens.io m2 -o yaml").Succeeds(); strings.Contains(status, "Renewing") {
			return fmt.Errorf("the condition is left:\n%s", status)
		}
		return nil
	})

	shell.Fleetlens(joinRenewed).Succeeds("m2 is ready")
	agents := join(t, "--agent-replicas=1")
	if left := both(); strings.Contains(left, "reader:renewal") || strings.Contains(left, "impersonator:renewal") || strings.Contains(left, ":tokens:") {
		t.Errorf("a right to renew is left:\n%s", left)
	}
	end(t, agents...)
	shell.Fleetlens(joinRenewed).Succeeds("m2 is ready")
	fixture.Equal(t, "the objects after an agent", both(), renewed)
	shell.Fleetlens("unjoin m2 --member-context m2").Succeeds()
	fixture.Equal(t, "what unjoin has left", both(), "")
}

func TestAMemberIsReachedWithTheTokensOfPlugins(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	var providers []string
	for _, role := range []string{"reader", "impersonator"} {
		token := strings.TrimSpace(edge.Kubectl().Must(t, "create", "token", role, "--namespace", harness.Namespace))
		harness.Must(t, os.WriteFile(filepath.Join(dir, role),
			fmt.Appendf(nil, `{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":%q}}`, token), 0o600))
		providers = append(providers, fmt.Sprintf(`{"name":%q,"execConfig":{"apiVersion":"client.authentication.k8s.io/v1","command":"cat","args":[%q]}}`, role, filepath.Join(dir, role)))
	}
	providers = append(providers, `{"name":"broken","execConfig":{"apiVersion":"client.authentication.k8s.io/v1","command":"sh","args":["-c","echo hunter2 >&2; exit 3"]}}`)
	file := filepath.Join(dir, "providers.json")
	harness.Must(t, os.WriteFile(file, []byte(`{"providers":[`+strings.Join(providers, ",")+`]}`), 0o600))
	harness.Must(t, fleet.Server.Restart(ctx, "--clusterprofile-provider-file="+file))
	t.Cleanup(func() { harness.Must(t, edge.Leave(context.Background())) })
	through := func(reader, impersonator string) harness.JoinOption {
		return func(r *harness.Registration) {
			r.Cluster.Spec.CredentialProvider, r.Cluster.Spec.ImpersonatorCredentialProvider = reader, impersonator
			r.Reader.Data[fleetv1alpha1.SecretKeyCredentialProvider], r.Reader.Data[fleetv1alpha1.SecretKeyToken] = []byte(reader), nil
			r.Impersonator.Data[fleetv1alpha1.SecretKeyCredentialProvider], r.Impersonator.Data[fleetv1alpha1.SecretKeyToken] = []byte(impersonator), nil
		}
	}

	harness.Must(t, edge.Join(ctx, through("reader", "impersonator")))
	fixture.AwaitReason(t, "m2", "Ready", "")
	harness.Must(t, fleet.WaitSynced(ctx))
	awaitKubectl(t, "get namespace default@m2", true, "Active")

	harness.Must(t, edge.Join(ctx, harness.WithSpec(func(spec *fleetv1alpha1.ClusterSpec) { spec.CredentialProvider = "impersonator" })))
	fixture.AwaitReason(t, "m2", "ProviderRefused", "does not have the credentialProvider")

	harness.Must(t, edge.Join(ctx, through("reader", "broken")))
	fixture.AwaitReason(t, "m2", "ProviderFailed", "broken has failed: exit status 3")
	operator(t).Fleetlens("doctor m2").Fails("ProviderFailed", "kubectl exec")
	if text, err := os.ReadFile(fleet.Server.LogPath()); err != nil || strings.Contains(string(text), "hunter2") {
		t.Errorf("the server's log has what a plugin printed, or %v", err)
	}
}
