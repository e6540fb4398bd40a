package server

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"log"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/http2"
	apimetrics "k8s.io/apiserver/pkg/endpoints/metrics"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/klog/v2"

	"fleetlens.io/fleetlens/internal/server/h2conn"
)

// ownListener serves the secure port of a process without replicas. The generic server has no place for h2conn, so it
// gets a listener that yields no connection, and by which it starts and stops a server that has.
type ownListener struct {
	net.Listener
	generic      *genericserver.GenericAPIServer
	server       *http.Server
	certificates *dynamiccertificates.DynamicServingCertificateController
}

func takeSecurePort(generic *genericserver.GenericAPIServer) error {
	info := generic.SecureServingInfo
	l, h2 := &ownListener{Listener: info.Listener, generic: generic}, newHTTP2Server(info)
	l.server, l.certificates = newSecureServer(info, generic.Handler)
	if err := http2.ConfigureServer(l.server, h2); err != nil {
		return err
	}
	l.server.TLSNextProto[http2.NextProtoTLS], info.Listener = h2conn.Serve(h2, nil), l
	return nil
}

// Accept serves until Close. By the time of the call, the generic server has loaded the certificates.
func (l *ownListener) Accept() (net.Conn, error) {
	stopped := make(chan struct{})
	defer close(stopped)
	if err := l.certificates.RunOnce(); err != nil {
		klog.ErrorS(err, "Cannot load the serving certificates yet")
	}
	go l.certificates.Run(1, stopped)
	return nil, l.server.Serve(tls.NewListener(l.Listener, l.server.TLSConfig))
}

// Close returns when the requests in flight have ended.
func (l *ownListener) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), l.generic.ShutdownTimeout)
	defer cancel()
	return l.server.Shutdown(ctx)
}

// newSecureServer returns a server with the generic one's certificates and settings, which that does not lend out.
// The generic server keeps the certificates' sources current.
func newSecureServer(info *genericserver.SecureServingInfo, handler http.Handler) (*http.Server, *dynamiccertificates.DynamicServingCertificateController) {
	config := &tls.Config{
		MinVersion: cmp.Or(info.MinTLSVersion, tls.VersionTLS12), CipherSuites: info.CipherSuites, CurvePreferences: info.CurvePreferences,
		NextProtos: []string{http2.NextProtoTLS, "http/1.1"},
	}
	if info.DisableHTTP2 {
		config.NextProtos = config.NextProtos[1:]
	}
	certificates := dynamiccertificates.NewDynamicServingCertificateController(config, info.ClientCA, info.Cert, info.SNICerts, nil)
	if info.ClientCA != nil {
		config.ClientAuth = tls.RequestClientCert // the authenticators verify it
		info.ClientCA.AddListener(certificates)
	}
	info.Cert.AddListener(certificates)
	for _, named := range info.SNICerts {
		named.AddListener(certificates)
	}
	return &http.Server{
		Handler: handler, TLSConfig: &tls.Config{GetConfigForClient: certificates.GetConfigForClient}, ConnContext: withRoomForVerdict,
		ReadHeaderTimeout: 32 * time.Second, IdleTimeout: 90 * time.Second, ErrorLog: log.New(servingLog{}, "", 0),
	}, certificates
}

// servingLog counts failed handshakes and keeps them out of the ordinary log, which anyone could fill with them.
type servingLog struct{}

func (servingLog) Write(line []byte) (int, error) {
	var level klog.Level
	if bytes.Contains(line, []byte("TLS handshake error")) {
		apimetrics.TLSHandshakeErrors.Inc()
		level = 5
	}
	klog.V(level).Info(string(line))
	return len(line), nil
}

func newHTTP2Server(info *genericserver.SecureServingInfo) *http2.Server {
	const typicalBody = 256 << 10
	streams := cmp.Or(max(info.HTTP2MaxStreamsPerConnection, 0), 100)
	return &http2.Server{
		IdleTimeout: 90 * time.Second, MaxConcurrentStreams: uint32(streams), MaxReadFrameSize: typicalBody,
		MaxUploadBufferPerStream: typicalBody, MaxUploadBufferPerConnection: typicalBody * int32(min(streams, 4096)),
	}
}
