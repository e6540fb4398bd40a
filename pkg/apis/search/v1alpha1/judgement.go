package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Severity is how urgent a problem or a finding is.
// +enum
type Severity string

const (
	// SeverityCritical is something that does not work at all, or will not.
	SeverityCritical Severity = "critical"
	// SeverityWarning is something that works in part, or is at risk.
	SeverityWarning Severity = "warning"
	// SeverityInfo is something to know of.
	SeverityInfo Severity = "info"
)

// ObjectRef is one object of one member.
type ObjectRef struct {
	// Cluster is the member that holds the object.
	Cluster string `json:"cluster"`
	// APIVersion is the object's group and version.
	// +optional
	APIVersion string `json:"apiVersion,omitempty"`
	// Kind is the object's kind.
	Kind string `json:"kind"`
	// Namespace is the object's namespace.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// Name is the object's name in its member.
	Name string `json:"name"`
}

// ProblemsSpec asks what is broken.
type ProblemsSpec struct {
	// Since keeps only the problems that began at most this long ago, and those that they follow from.
	// +optional
	Since *metav1.Duration `json:"since,omitempty"`
}

// Problem is one object that is broken.
type Problem struct {
	ObjectRef `json:",inline"`

	// Severity is how urgent it is.
	Severity Severity `json:"severity"`
	// Since is when it began, as far as the object tells.
	Since metav1.Time `json:"since"`
	// Reason is one word for it, such as CrashLoopBackOff.
	Reason string `json:"reason"`
	// Message is the cause, with the object's own numbers.
	// +optional
	Message string `json:"message,omitempty"`
	// Cause is a sentence that is true of every object with the same fault.
	// +optional
	Cause string `json:"cause,omitempty"`
	// Root is the object whose problem this one follows from, as a pod's does from its node's. It is in the answer too.
	// +optional
	Root *ObjectRef `json:"root,omitempty"`
	// Group is equal for a root, for all that follow from it, and for the same fault in other members.
	Group string `json:"group"`
	// LastChange is the latest thing that a person or a deployer did to a workload, or to a ConfigMap that it uses.
	// +optional
	LastChange *Change `json:"lastChange,omitempty"`
}

// PodCount counts one member's pods by how they are doing.
type PodCount struct {
	// Cluster is the member.
	Cluster string `json:"cluster"`
	// Running pods are ready, or are at work and need not be.
	Running int64 `json:"running"`
	// Starting pods are on their way up or down, or held back on purpose.
	Starting int64 `json:"starting"`
	// Failing pods are problems.
	Failing int64 `json:"failing"`
	// Finished pods have ended, and are no problem.
	Finished int64 `json:"finished"`
}

// CheckSpec picks sets of checks. At least one must be set.
type CheckSpec struct {
	// Upgrade finds what stands in the way of a newer Kubernetes.
	// +optional
	Upgrade *UpgradeCheck `json:"upgrade,omitempty"`
	// Security finds breaches of the Pod Security Standards.
	// +optional
	Security *SecurityCheck `json:"security,omitempty"`
	// Certificates finds those that expire soon.
	// +optional
	Certificates *CertificatesCheck `json:"certificates,omitempty"`
}

// UpgradeCheck has the options of the upgrade checks.
type UpgradeCheck struct {
	// To is a minor version, such as 1.35. The default is each member's next.
	// +optional
	To string `json:"to,omitempty"`
}

// SecurityCheck has the options of the security checks.
type SecurityCheck struct {
	// Level is baseline, the default, or restricted.
	// +optional
	Level string `json:"level,omitempty"`
}

// CertificatesCheck has the options of the certificate checks.
type CertificatesCheck struct {
	// Within is how far to look ahead. The default is 30 days.
	// +optional
	Within *metav1.Duration `json:"within,omitempty"`
}

// Finding is something in an object's configuration that a check objects to.
type Finding struct {
	// Cluster is the member.
	Cluster string `json:"cluster"`
	// APIVersion is the object's group and version.
	// +optional
	APIVersion string `json:"apiVersion,omitempty"`
	// Kind is the object's kind, or Cluster, API or HelmRelease for what is no object.
	Kind string `json:"kind"`
	// Namespace is the object's namespace, or empty.
	Namespace string `json:"namespace"`
	// Name is the object's name.
	Name string `json:"name"`
	// Check names the check, such as upgrade/removed-api.
	Check string `json:"check"`
	// Severity is how urgent it is.
	Severity Severity `json:"severity"`
	// Message says what was found.
	Message string `json:"message"`
	// Fix says what to do about it.
	// +optional
	Fix string `json:"fix,omitempty"`
}

// Readiness is whether a member can be upgraded.
// +enum
type Readiness string

const (
	// UpgradeReady is a member in which everything was checked, and nothing is critical.
	UpgradeReady Readiness = "Ready"
	// UpgradeBlocked is a member with a critical finding.
	UpgradeBlocked Readiness = "Blocked"
	// UpgradeUnknown is a member without one, in which not everything was checked.
	UpgradeUnknown Readiness = "Unknown"
	// UpgradeDone is a member that has the version already.
	UpgradeDone Readiness = "Done"
)

// UpgradeVerdict sums up the upgrade checks of one member.
type UpgradeVerdict struct {
	// Cluster is the member.
	Cluster string `json:"cluster"`
	// From is its version, if that is known.
	// +optional
	From string `json:"from,omitempty"`
	// To is the version that it was checked for.
	// +optional
	To string `json:"to,omitempty"`
	// Readiness is the verdict.
	Readiness Readiness `json:"readiness"`
}

// ReleasesSpec asks for Helm releases.
type ReleasesSpec struct{}

// Release is the latest revision of a Helm release. Its values and its manifest are never returned.
type Release struct {
	// Cluster is the member.
	Cluster string `json:"cluster"`
	// Namespace is the release's namespace.
	Namespace string `json:"namespace"`
	// Name is the release's name.
	Name string `json:"name"`
	// Revision is its number.
	Revision int64 `json:"revision"`
	// Status is Helm's, such as deployed, failed or pending-upgrade.
	Status string `json:"status"`
	// Chart is the chart's name. It is empty if the release cannot be decoded.
	Chart string `json:"chart"`
	// Version is the chart's version.
	Version string `json:"version"`
	// AppVersion is the chart's appVersion.
	// +optional
	AppVersion string `json:"appVersion,omitempty"`
	// Updated is when the revision was deployed.
	// +optional
	Updated *metav1.Time `json:"updated,omitempty"`
}

// Unchecked is something that an answer would have covered, and could not.
type Unchecked struct {
	// Clusters are the members in which that is so.
	// +listType=atomic
	Clusters []string `json:"clusters"`
	// What lists resources, or other sources such as /metrics. Empty means everything.
	// +listType=atomic
	// +optional
	What []string `json:"what,omitempty"`
	// Why says what stood in the way.
	Why string `json:"why"`
}
