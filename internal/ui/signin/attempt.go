package signin

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"k8s.io/klog/v2"
)

// AttemptLifetime is how long a person has to sign in at the provider.
const AttemptLifetime = 15 * time.Minute

// Attempt is a sign-in that has begun. The browser keeps all of it, so nothing is stored for someone who never signs in.
type Attempt struct {
	// URL is the provider's page.
	URL string
	// State comes back in the callback. Sealed must come back too, and from the same browser.
	State, Sealed string
}

// pending is what an attempt has sealed.
type pending struct {
	Nonce, Verifier, ReturnPath string
	Expires                     time.Time
}

// Begin starts a sign-in, which is to end at a path of the dashboard.
func (s *Sessions) Begin(ctx context.Context, returnPath string) (Attempt, error) {
	found, err := s.provider.discover(ctx)
	if err != nil {
		return Attempt{}, err
	}
	state := rand.Text()
	p := pending{Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), ReturnPath: returnPath, Expires: time.Now().Add(AttemptLifetime)}
	sealed, err := s.keys.seal("attempt", state, p)
	if err != nil {
		return Attempt{}, err
	}
	parameters := []oauth2.AuthCodeOption{oidc.Nonce(p.Nonce), oauth2.S256ChallengeOption(p.Verifier)}
	for name, value := range s.options.AuthParameters {
		parameters = append(parameters, oauth2.SetAuthURLParam(name, value))
	}
	return Attempt{URL: found.oauth.AuthCodeURL(state, parameters...), State: state, Sealed: base64.RawURLEncoding.EncodeToString(sealed)}, nil
}

// Finish takes the query of the provider's callback, and makes a session. It returns the session's cookie, and the
// attempt's path if the attempt is genuine, even with an error.
func (s *Sessions) Finish(ctx context.Context, callback url.Values, sealed string) (cookie, returnPath string, err error) {
	var p pending
	data, err := base64.RawURLEncoding.DecodeString(sealed)
	if err != nil || s.keys.open("attempt", callback.Get("state"), data, &p) != nil || time.Now().After(p.Expires) {
		return "", "", refused("this sign-in did not begin in this browser, has been used already, or began over %.0f minutes ago", AttemptLifetime.Minutes())
	}
	if callback.Has("error") {
		return "", p.ReturnPath, refused("the sign-in provider answered %.50q: %.300s", callback.Get("error"), callback.Get("error_description"))
	}
	session, err := s.redeem(ctx, callback.Get("code"), p)
	if err != nil {
		return "", p.ReturnPath, err
	}
	if cookie, err = s.store.create(ctx, session); err != nil {
		return "", p.ReturnPath, err
	}
	klog.FromContext(ctx).Info("Signed in", "person", session.Name, "renewable", session.RefreshToken != "")
	return cookie, p.ReturnPath, nil
}

// redeem trades a code for a session.
func (s *Sessions) redeem(ctx context.Context, code string, p pending) (session, error) {
	found, err := s.provider.known(ctx)
	if err != nil {
		return session{}, err
	}
	tokens, err := found.oauth.Exchange(s.provider.withClient(ctx), code, oauth2.VerifierOption(p.Verifier))
	if err != nil {
		return session{}, explain(err)
	}
	id, token, err := s.verify(ctx, found, tokens)
	if err != nil {
		return session{}, err
	}
	if token.Nonce != p.Nonce {
		return session{}, refused("the provider's ID token belongs to another sign-in")
	}
	made := session{Identity: id, RefreshToken: tokens.RefreshToken, Ends: time.Now().Add(s.options.Lifetime)}
	made.vouchUntil(token.Expiry)
	return made, nil
}

var errNoIDToken = errors.New("the provider gave no ID token")

// verify checks the ID token among a provider's tokens, and reads who it is about.
func (s *Sessions) verify(ctx context.Context, found *discovered, tokens *oauth2.Token) (Identity, *oidc.IDToken, error) {
	raw, _ := tokens.Extra("id_token").(string)
	if raw == "" {
		return Identity{}, nil, errNoIDToken
	}
	var c claims
	token, err := found.verifier.Verify(ctx, raw)
	if err == nil {
		err = token.Claims(&c)
	}
	if err != nil { // which may be no more than a failure to fetch the provider's keys
		return Identity{}, nil, fmt.Errorf("the provider's ID token cannot be verified: %.300s", err.Error())
	}
	id, err := s.options.identify(c, raw)
	return id, token, err
}
