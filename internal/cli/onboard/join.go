package onboard

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"

	"fleetlens.io/fleetlens/internal/cli/doctor"
	"fleetlens.io/fleetlens/internal/member/access"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

const (
	// joinedLabel marks all that a join made, with the member's name.
	joinedLabel = "fleetlens.io/joined-as"
	// ownRegistryLabel keeps the chart's default registry from a member that would refuse its lists.
	ownRegistryLabel   = "fleetlens.io/own-registry"
	memberIDAnnotation = doctor.MemberIDAnnotation

	pollInterval = 200 * time.Millisecond
)

var (
	clusterKind        = fleetv1alpha1.SchemeGroupVersion.WithKind("Cluster")
	registryKind       = fleetv1alpha1.SchemeGroupVersion.WithKind("ResourceRegistry")
	secretKind         = corev1.SchemeGroupVersion.WithKind("Secret")
	namespaceKind      = corev1.SchemeGroupVersion.WithKind("Namespace")
	serviceAccountKind = corev1.SchemeGroupVersion.WithKind("ServiceAccount")
)

// Join adds a cluster to a fleet. Each run states the whole of its configuration.
type Join struct {
	Name         string
	Host, Member *Target
	// Namespace is the server's, on the host. MemberNamespace holds the service accounts. By default they stay
	// where they are, and a new member's go to AccountsNamespace.
	Namespace, MemberNamespace string
	Labels                     map[string]string
	// Spec has its Secrets and impersonation filled in. Its endpoint, and CAFile, default to those of Member.
	Spec   fleetv1alpha1.ClusterSpec
	CAFile string
	// Agent counts if Spec.Connection is Agent. Member may then be an UnreachedMember, for Plan alone.
	Agent Agent
	// TokenLifetime is that of a direct member's tokens, which with zero do not expire, or of the agent's token for
	// the host, which has a default.
	TokenLifetime time.Duration

	// Resources, Users and Groups narrow the service accounts' rights. The names are the host's.
	Resources, Users, Groups []string
	// Role, if set, is bound to the caller's identity in the member.
	Role string
	// VirtualNodeNamespaces are those in which the host's service accounts may run pods.
	VirtualNodeNamespaces []string
	// PodPlugins registers the plugins' webhook in the member, and gives them their rights.
	PodPlugins bool
	// Timeout bounds each wait: for a token, and for the member to be ready.
	Timeout time.Duration
	// AllowTwin joins a cluster that looks like another member, as a copy made from its backup does.
	AllowTwin bool
	// Warn is told what is allowed, but may not be meant.
	Warn func(string)

	// id is the UID of the member's kube-system.
	id               string
	earlierNamespace string
	// tokenNames has the name of each role's token Secret.
	tokenNames map[string]string
}

// Plan returns what the join writes, and changes nothing. The host's Secrets have no tokens.
func (j *Join) Plan(ctx context.Context) (Plan, error) {
	if err := j.validate(); err != nil {
		return nil, err
	}
	complete, knowsResources := j.completeEndpoint, j.Member
	if j.hasAgent() {
		complete = j.completeHostEndpoint
	}
	ca, err := complete()
	if err != nil {
		return nil, err
	}
	if j.Member.isUnreached() {
		knowsResources = j.Host
	} else if j.id, err = j.Member.identify(ctx); err != nil {
		return nil, err
	}
	plan, err := j.placeAccounts(ctx)
	if err != nil {
		return nil, err
	}
	resources, err := knowsResources.findResources(j.Resources)
	if err != nil {
		return nil, err
	}
	readerRules := j.readerRules(resources)
	if j.hasAgent() {
		plan = append(plan, j.agentAccount(readerRules)...)
	} else {
		plan = slices.Concat(plan, j.account(reader, readerRules), j.account(impersonator, j.impersonatorRules()))
	}
	grants, err := j.virtualNodeGrants(ctx, resources)
	if err != nil {
		return nil, err
	}
	plan = append(plan, grants...)
	if j.PodPlugins {
		plan = append(plan, j.plugins().rights()...)
	}
	if j.Role != "" {
		grant, err := j.grantCaller(ctx)
		if err != nil {
			return nil, err
		}
		plan = append(plan, grant)
	}
	described := Plan{j.cluster()}
	if len(resources) > 0 {
		described = append(described, j.registry(resources))
	}
	if j.hasAgent() {
		return slices.Concat(plan, j.hostAccount(), described, j.agentDeployment(readerRules, ca)), nil
	}
	if j.IsRenewed() {
		plan = append(plan, j.savingRights()...)
	}
	return slices.Concat(plan, Plan{j.credentials(reader, ca), j.credentials(impersonator, ca)}, described), nil
}

func (j *Join) validate() error {
	if problems := validation.IsDNS1123Label(j.Name); len(problems) > 0 {
		return fmt.Errorf("%q cannot be a member's name: %s", j.Name, problems[0])
	}
	for _, name := range slices.Concat(j.Users, j.Groups) {
		if err := checkName(name); err != nil {
			return err
		}
	}
	for _, name := range j.Users {
		warnOfSession(j.Warn, authenticationv1.UserInfo{Username: name})
	}
	if problems := validation.IsDNS1123Label(j.MemberNamespace); j.MemberNamespace != "" && len(problems) > 0 {
		return fmt.Errorf("%q cannot be a namespace's name: %s", j.MemberNamespace, problems[0])
	}
	return nil
}

func warnOfSession(warn func(string), user authenticationv1.UserInfo) {
	if advice := doctor.SessionNameAdvice(user); advice != "" {
		warn(advice)
	}
}

// completeEndpoint fills in how the server reaches the member, and returns the CA to trust.
func (j *Join) completeEndpoint() ([]byte, error) {
	j.Spec.APIEndpoint = strings.TrimRight(cmp.Or(j.Spec.APIEndpoint, j.Member.config.Host), "/")
	j.Spec.TLSServerName = cmp.Or(j.Spec.TLSServerName, j.Member.config.ServerName)
	ca, err := authority(j.Member.config, j.CAFile, "member")
	if err == nil && ca == nil {
		return nil, errors.New("the member's context names no certificate authority, and the server must verify the member: pass --member-ca-file")
	}
	return ca, err
}

// authority returns the certificates of a file or else of a context, or nil if neither has any. whose is for an error.
func authority(config *rest.Config, file, whose string) ([]byte, error) {
	if config = rest.CopyConfig(config); file != "" {
		config.CAFile, config.CAData = file, nil
	}
	if err := rest.LoadTLSFiles(config); err != nil || len(config.CAData) == 0 && file == "" {
		return nil, err
	}
	// Only the certificates go on, since a PEM file may hold a key too.
	certificates, err := certutil.ParseCertsPEM([]byte(strings.TrimPrefix(string(config.CAData), "\ufeff")))
	if err != nil {
		return nil, fmt.Errorf("the %s's certificate authority is not PEM certificates: %w", whose, err)
	}
	return certutil.EncodeCertificates(certificates...)
}

func (t *Target) identify(ctx context.Context) (string, error) {
	id, err := doctor.Identify(ctx, t.kube)
	if err != nil {
		return "", fmt.Errorf("%s: %w", t.Name, err)
	}
	return id, nil
}

func (j *Join) meta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{joinedLabel: j.Name}}
}

func (j *Join) grantCaller(ctx context.Context) (Step, error) {
	review, err := j.Host.kube.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return Step{}, fmt.Errorf("asking the host who you are: %w", err)
	}
	user := review.Status.UserInfo.Username
	warnOfSession(j.Warn, review.Status.UserInfo)
	if len(j.Users) > 0 && !slices.Contains(j.Users, user) {
		return Step{}, fmt.Errorf("--grant would be of no use: the host knows you as %q, who is not in --impersonate-users", user)
	}
	// A binding's role cannot change, and another administrator may join again, so each pair has its own.
	meta := j.meta("", "fleetlens-"+j.Name+"-grant-"+digest(user, j.Role))
	subject := rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: access.NameIn(j.Spec.Identity, user)}
	return j.Member.step(binding(meta, j.Role, subject)), j.Member.checkRole(ctx, j.Role)
}

func (j *Join) cluster() Step {
	cluster := &fleetv1alpha1.Cluster{TypeMeta: typeMeta(clusterKind), ObjectMeta: j.meta("", j.Name), Spec: j.Spec}
	if j.id != "" {
		cluster.Annotations = map[string]string{memberIDAnnotation: j.id}
	}
	maps.Copy(cluster.Labels, j.Labels)
	cluster.Labels[joinedLabel] = j.Name
	if len(j.Resources) > 0 {
		cluster.Labels[ownRegistryLabel] = "true"
	}
	if !j.hasAgent() {
		cluster.Spec.SecretRef = fleetv1alpha1.SecretReference{Namespace: j.Namespace, Name: j.secretName(reader)}
		cluster.Spec.ImpersonatorSecretRef = fleetv1alpha1.SecretReference{Namespace: j.Namespace, Name: j.secretName(impersonator)}
	}
	if len(j.Groups) > 0 {
		// A member refuses a whole request for one group that may not be impersonated.
		cluster.Spec.Impersonation = &fleetv1alpha1.Impersonation{Groups: slices.Compact(slices.Sorted(slices.Values(j.Groups)))}
	}
	return j.Host.step(cluster)
}

// CheckName refuses to give a member's name to another cluster, or a second name to a member. It only reads.
func (j *Join) CheckName(ctx context.Context) error {
	clusters, err := j.Host.fleet.FleetV1alpha1().Clusters().List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("the host, %s, has no Cluster resource: install Fleetlens there, or name the host with --context", j.Host.config.Host)
	} else if err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("%s: %w", j.Host.Name, err)
	}
	if err := checkSameMember(ctx, j.Name, j.Host, j.Member); err != nil {
		return err
	}
	if err != nil {
		j.Warn("you may not list the Clusters, so it is not checked whether this cluster has joined under another name")
		return nil
	}
	return j.checkNoTwin(ctx, clusters.Items)
}

// Check is CheckName and Plan.Check.
func (j *Join) Check(ctx context.Context, plan Plan) error {
	if err := j.CheckName(ctx); err != nil {
		return err
	}
	if j.PodPlugins {
		if err := j.plugins().check(ctx); err != nil {
			return err
		}
	}
	if j.hasAgent() {
		if works, err := j.hasWorkingToken(ctx); err != nil {
			return err
		} else if !works { // one that works is left alone, and may be another tool's
			plan = append(slices.Clone(plan), j.hostTokenSecret("trial"))
		}
	}
	return plan.Check(ctx)
}

// checkNoTwin refuses a second name for a cluster. One that has had two since before this check keeps them, with a warning.
func (j *Join) checkNoTwin(ctx context.Context, clusters []fleetv1alpha1.Cluster) error {
	own := &fleetv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{memberIDAnnotation: j.id}}, Spec: j.Spec}
	isJoined := slices.ContainsFunc(clusters, func(c fleetv1alpha1.Cluster) bool { return c.Name == j.Name })
	for _, other := range clusters {
		if other.Name == j.Name || j.AllowTwin {
			continue
		}
		// A member that joined by printed objects has neither a UID nor an address on the host.
		isUnknown := other.Spec.Connection == fleetv1alpha1.ConnectionAgent && other.Annotations[memberIDAnnotation] == ""
		isSame := doctor.IsSameCluster(own, &other) || isUnknown && j.Member.hasJoinedAs(ctx, other.Name)
		if !isSame {
			continue
		}
		twin := fmt.Sprintf("this cluster is already the member %s, and under two names each of its objects is there twice", other.Name)
		if !isJoined {
			return fmt.Errorf("%s: check --member-context, or unjoin %s first. If it is a copy made from that one's backup, pass --allow-twin", twin, other.Name)
		}
		j.Warn(twin + ": unjoin one of them")
	}
	return nil
}

// hasJoinedAs reports whether a cluster is seen to have the objects of a join under a name.
func (t *Target) hasJoinedAs(ctx context.Context, name string) bool {
	if t.isUnreached() {
		return false
	}
	role, err := t.kube.RbacV1().ClusterRoles().Get(ctx, (&Join{Name: name}).accountName(reader), metav1.GetOptions{})
	return err == nil && role.Labels[joinedLabel] == name
}

// ErrOtherCluster says that a context leads to another cluster than the member that it was given for.
var ErrOtherCluster = errors.New("another cluster")

func otherCluster(name, address string) error {
	return fmt.Errorf("%s is %w than the one at %s: check --member-context, or if the cluster was rebuilt, run fleetlens unjoin %[1]s --host-only",
		name, ErrOtherCluster, address)
}

func checkSameMember(ctx context.Context, name string, host, member *Target) error {
	cluster, err := host.resource(clusterKind, "").Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%s: %w", host.Name, err)
	}
	id, err := member.identify(ctx)
	if joined := cluster.GetAnnotations()[memberIDAnnotation]; err == nil && joined != "" && joined != id {
		return otherCluster(name, member.config.Host)
	}
	return err
}

// Run carries out a plan that has passed Check, reports each object, and waits for the member to be ready. It
// deletes what an earlier run made for a flag that this one lacks.
func (j *Join) Run(ctx context.Context, plan Plan, done, deleted func(Step)) error {
	apply := j.runDirect
	if j.hasAgent() {
		apply = j.runAgent
	}
	if err := apply(ctx, plan, done); err != nil {
		return err
	}
	if err := j.removeOtherConnection(ctx, deleted); err != nil {
		return err
	}
	if len(j.Resources) == 0 { // an earlier run may have had some
		if err := (Plan{j.registry(nil)}).Delete(ctx, false, deleted); err != nil {
			return err
		}
	}
	if err := j.pruneVirtualNodeGrants(ctx, deleted); err != nil {
		return err
	}
	if err := j.plugins().settle(ctx, j.PodPlugins, done, deleted); err != nil {
		return err
	}
	if err := j.removeEarlierAccounts(ctx, deleted); err != nil {
		return err
	}
	if j.hasAgent() {
		if err := j.awaitAgent(ctx); err != nil {
			return err
		}
	}
	if j.IsRenewed() {
		return j.finishRenewed(ctx, deleted)
	}
	return j.awaitReady(ctx)
}

// runDirect applies a plan whose two Secrets on the host need the member's tokens first.
func (j *Join) runDirect(ctx context.Context, plan Plan, done func(Step)) error {
	first := slices.IndexFunc(plan, func(s Step) bool { return s.Target == j.Host && s.Object.GetKind() == secretKind.Kind })
	if err := plan[:first].Apply(ctx, done); err != nil {
		return err
	}
	for i, role := range roles {
		token, err := j.tokenFor(ctx, role)
		if err != nil {
			return err
		}
		secret := plan[first+i].Object.Object
		if err := unstructured.SetNestedField(secret, base64.StdEncoding.EncodeToString(token), "data", fleetv1alpha1.SecretKeyToken); err != nil {
			return err
		}
	}
	return plan[first:].Apply(ctx, done)
}
