package testserver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"time"
)

const (
	certificateFile = "tls.crt"
	keyFile         = "tls.key"
)

// issueCertificate writes one self-signed certificate for all the nodes, and
// sets TLSConfig to trust it.
func (d *Deployment) issueCertificate() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "redislua test server"},
		IPAddresses:           []net.IP{net.ParseIP(loopback)},
		NotBefore:             time.Now().Add(-24 * time.Hour),
		NotAfter:              time.Now().Add(24 * time.Hour),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	certificateDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	certificatePEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificateDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificatePEM)
	d.TLSConfig = &tls.Config{RootCAs: roots, ServerName: loopback, MinVersion: tls.VersionTLS12}
	return errors.Join(
		d.host.writeFile(d.dir+"/"+certificateFile, string(certificatePEM)),
		d.host.writeFile(d.dir+"/"+keyFile, string(keyPEM)),
	)
}
