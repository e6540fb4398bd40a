// Package satoken renews service account tokens that expire. It reads a token's claims and does not verify them: they
// only say when to renew it, and the cluster that issued it checks it.
package satoken

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Kubernetes refuses a request for a token whose lifetime is outside these.
const (
	MinLifetime = 10 * time.Minute
	MaxLifetime = 1 << 32 * time.Second
)

// Claims are what a token says of itself.
type Claims struct {
	// Namespace and Account name the service account.
	Namespace, Account string
	// Expires is zero for a token that does not expire.
	Issued, Expires time.Time
}

var errNotAToken = errors.New("it is not a service account's token")

// Parse reads a token's claims. Its error never quotes the token.
func Parse(token string) (Claims, error) {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return Claims{}, errNotAToken
	}
	var payload struct {
		Subject string `json:"sub"`
		Issued  int64  `json:"iat"`
		Expires int64  `json:"exp"`
	}
	text, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(text, &payload) != nil {
		return Claims{}, errNotAToken
	}
	namespace, account, err := serviceaccount.SplitUsername(payload.Subject)
	if err != nil {
		return Claims{}, errNotAToken
	}
	claims := Claims{Namespace: namespace, Account: account}
	if payload.Expires != 0 {
		claims.Issued, claims.Expires = time.Unix(payload.Issued, 0), time.Unix(payload.Expires, 0)
	}
	return claims, nil
}

// Lifetime is the one that was granted, which a cluster may make shorter than the one that was asked for.
func (c Claims) Lifetime() time.Duration { return c.Expires.Sub(c.Issued) }

// IsDue reports whether a third of the token's lifetime has passed. The other two thirds are for an outage.
func (c Claims) IsDue(now time.Time) bool {
	return !c.Expires.IsZero() && now.After(c.Issued.Add(c.Lifetime()/3))
}

// Request asks a cluster for a token of one of its service accounts.
func Request(ctx context.Context, cluster corev1client.ServiceAccountsGetter, namespace, account string, lifetime time.Duration) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(lifetime.Seconds()))}}
	reply, err := cluster.ServiceAccounts(namespace).CreateToken(ctx, account, request, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("asking for a token of the service account %s/%s: %w", namespace, account, err)
	}
	return reply.Status.Token, nil
}
