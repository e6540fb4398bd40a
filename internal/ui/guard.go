package ui

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// guard refuses what another site's page asks, and sets the headers of every reply. The site is the dashboard's own
// origin, and the advice is for a person who has come by another name.
func guard(site *url.URL, advice string, next http.Handler) http.Handler {
	address, own := site.Host, site.String()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		// Only the page replaces this. Whatever else a browser is led to open can run nothing, and has no origin.
		header.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")

		switch origin := r.Header.Get("Origin"); {
		case r.Host != address && r.Host == strings.Replace(address, "127.0.0.1", "localhost", 1) && isNavigation(r):
			http.Redirect(w, r, own+r.URL.RequestURI(), http.StatusFound)
		case r.Host != address && isNavigation(r):
			http.Error(w, "The dashboard answers only at "+own+". "+advice, http.StatusForbidden)
		case r.Host != address: // any site can make its own name resolve to loopback
			refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden, "the dashboard answers only at "+own)
		case origin != own && (origin != "" || needsOrigin(r)):
			refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden, "the dashboard answers only its own page")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// isNavigation reports whether a person will read the reply, and not a script.
func isNavigation(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.HasPrefix(r.URL.Path, "/") && strings.Contains(r.Header.Get("Accept"), "text/html")
}

// needsOrigin reports whether a browser always says which page made such a request.
func needsOrigin(r *http.Request) bool {
	return r.Method != http.MethodGet && r.Method != http.MethodHead || r.Header.Get("Upgrade") != ""
}

// refuse answers with a Status, as the API behind the dashboard would.
func refuse(w http.ResponseWriter, code int, reason metav1.StatusReason, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(&metav1.Status{
		TypeMeta: metav1.TypeMeta{Kind: "Status", APIVersion: "v1"},
		Status:   metav1.StatusFailure, Code: int32(code), Reason: reason, Message: message,
	})
}
