package ui

import (
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/url"

	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/ui/signin"
)

// message is a page without a script, for the steps of a sign-in at which the dashboard itself is not loaded.
type message struct {
	title, text string
	// link is the way on, and action its label.
	link, action string
}

const messagePage = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>%[1]s · Fleetlens</title>
<link rel="icon" href="/assets/icon.svg">
<link rel="stylesheet" href="/assets/index.css">
<main class="alone"><div class="empty gate">
<img src="/assets/icon.svg" alt="" width="32" height="32">
<h1>%[1]s</h1><p>%[2]s</p><a class="way-on" href="%[3]s">%[4]s</a>
</div></main>
</html>
`

func (m message) show(w http.ResponseWriter, code int) {
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(code)
	fmt.Fprintf(w, messagePage, html.EscapeString(m.title), html.EscapeString(m.text), html.EscapeString(m.link), html.EscapeString(m.action))
}

// showFailure says why a sign-in failed. It never starts another by itself, which could loop.
func showFailure(w http.ResponseWriter, r *http.Request, err error, returnPath string) {
	m := message{title: "Sign-in is not available", text: err.Error() + ".", link: signInPath + "?return=" + url.QueryEscape(returnPath), action: "Try again"}
	if _, isRefused := errors.AsType[signin.RefusedError](err); isRefused {
		m.title, m.action = "The sign-in was refused", "Sign in again"
		m.text += " To use another account, sign out at the provider first."
		m.show(w, http.StatusForbidden)
		return
	}
	klog.FromContext(r.Context()).Error(err, "Cannot sign someone in")
	m.show(w, http.StatusServiceUnavailable)
}

// showSignedIn ends a sign-in in a tab of its own, which a page opens so as to keep its unsaved edits.
func showSignedIn(w http.ResponseWriter, _ *http.Request) {
	message{title: "You are signed in", text: "Close this tab, and carry on in the other.", link: "/", action: "Go to the fleet"}.show(w, http.StatusOK)
}

func showSignedOut(w http.ResponseWriter, _ *http.Request) {
	message{
		title: "You are signed out", link: signInPath, action: "Sign in",
		text: "On a shared computer, make sure that you are signed out at your sign-in provider too.",
	}.show(w, http.StatusOK)
}
