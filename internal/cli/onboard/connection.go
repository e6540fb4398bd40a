package onboard

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// agentObjects names what a join with an agent has made in a namespace of the member, in the order in which to delete it.
func (j *Join) agentObjects(namespace string) Plan {
	meta := j.meta(namespace, j.agentName())
	return Plan{
		j.Member.step(&appsv1.Deployment{TypeMeta: typeMeta(deploymentKind), ObjectMeta: meta}),
		j.Member.step(&corev1.ConfigMap{TypeMeta: typeMeta(configMapKind), ObjectMeta: meta}),
		j.Member.step(&corev1.Secret{TypeMeta: typeMeta(secretKind), ObjectMeta: meta}),
		j.Member.step(&corev1.ServiceAccount{TypeMeta: typeMeta(serviceAccountKind), ObjectMeta: meta}),
		j.Member.step(binding(meta, meta.Name, rbacv1.Subject{})),
	}
}

// removeOtherConnection deletes what an earlier join made for an agent, if this one is direct, and the other way round.
// It also deletes an agent that this join has moved to another namespace, and rights to renew tokens that are no longer needed.
func (j *Join) removeOtherConnection(ctx context.Context, deleted func(Step)) error {
	var left Plan
	if j.hasAgent() {
		left = Plan{j.credentials(reader, nil), j.credentials(impersonator, nil)}
	} else {
		left = append(j.hostAccount(), j.Member.allow(j.meta("", j.agentName()), rbacv1.Subject{}, nil)[0])
	}
	if j.earlierNamespace != "" && (!j.hasAgent() || j.earlierNamespace != j.MemberNamespace) {
		left = append(left, j.agentObjects(j.earlierNamespace)...)
	}
	if j.earlierNamespace == j.MemberNamespace && j.hasAgent() {
		for _, role := range roles {
			tokens, err := j.tokens(ctx, role)
			if err != nil {
				return fmt.Errorf("%s: %w", j.Member.Name, err)
			}
			left = slices.Concat(left, tokens, Plan{j.serviceAccount(role)})
		}
	}
	return append(left, j.unusedRenewalRights()...).own(ctx).Delete(ctx, false, deleted)
}

// own leaves out the objects that are absent, someone else's, or not the caller's to read, none of which must fail a
// join that has no use for them. Any other failure to read comes again from Delete, so that nothing stays without a word.
func (p Plan) own(ctx context.Context) Plan {
	return slices.DeleteFunc(p, func(s Step) bool {
		exists, err := s.exists(ctx)
		absent, foreign := !exists && err == nil, exists && err != nil
		return absent || foreign || apierrors.IsForbidden(err)
	})
}
