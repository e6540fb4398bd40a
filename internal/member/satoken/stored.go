package satoken

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	corev1 "k8s.io/api/core/v1"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

// A renewal leaves the key token of a Secret as it was given, so that a tool which keeps that key in step does not
// undo it. A renewed token counts only while the given one is the one that it descends from.
const (
	keyRenewedToken = "renewedToken"
	keyRenewedFrom  = "renewedFrom"
)

// Current returns the token of a Secret that is to be used, and whether it comes from a renewal.
func Current(secret *corev1.Secret) (token string, isRenewed bool) {
	given := Given(secret)
	if renewed := secret.Data[keyRenewedToken]; len(renewed) > 0 && string(secret.Data[keyRenewedFrom]) == fingerprint(given) {
		return string(renewed), true
	}
	return given, false
}

// Given returns the token that was put in a Secret. It allows for a file with a byte order mark or a last newline.
func Given(secret *corev1.Secret) string {
	return strings.TrimSpace(strings.TrimPrefix(string(secret.Data[fleetv1alpha1.SecretKeyToken]), "\ufeff"))
}

// WithRenewal returns a copy of a Secret that has a given token, with token as its current one.
func WithRenewal(secret *corev1.Secret, token string) *corev1.Secret {
	secret = secret.DeepCopy()
	secret.Data[keyRenewedToken], secret.Data[keyRenewedFrom] = []byte(token), []byte(fingerprint(Given(secret)))
	return secret
}

func fingerprint(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:8])
}
