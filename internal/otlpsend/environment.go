package otlpsend

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"

	"github.com/mcpdiag/mcpdiag/internal/parse"
)

const (
	variablePrefix  = "OTEL_EXPORTER_OTLP_"
	defaultEndpoint = "http://localhost:4318"
)

// setting returns the variable for traces if it is set, and else the one for all signals.
func setting(name string) string {
	return strings.TrimSpace(cmp.Or(os.Getenv(variablePrefix+"TRACES_"+name), os.Getenv(variablePrefix+name)))
}

// NewExporterFromEnvironment returns the exporter that the variables OTEL_EXPORTER_OTLP_* describe.
func NewExporterFromEnvironment() (*otlptrace.Exporter, error) {
	protocol := setting("PROTOCOL")
	if protocol != "" && protocol != "http/protobuf" {
		return nil, fmt.Errorf("%sPROTOCOL=%q is not supported: use http/protobuf, whose usual port is 4318", variablePrefix, protocol)
	}
	endpoint, err := endpointFromEnvironment()
	if err != nil {
		return nil, err
	}
	c, err := newClient(endpoint)
	if err != nil {
		return nil, err
	}
	switch compression := setting("COMPRESSION"); compression {
	case "", "none":
	case "gzip":
		c.gzip = true
		c.header.Set("Content-Encoding", "gzip")
	default:
		return nil, fmt.Errorf("%sCOMPRESSION=%q is not supported: use gzip or none", variablePrefix, compression)
	}
	text := setting("TIMEOUT")
	if text != "" {
		millis, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return nil, fmt.Errorf("%sTIMEOUT=%q is not a number of milliseconds", variablePrefix, text)
		}
		c.patience = cmp.Or(time.Duration(millis)*time.Millisecond, c.patience)
	}
	config, err := tlsFromEnvironment()
	if err != nil {
		return nil, err
	}
	if config != nil {
		c.http.Transport = &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config}
	}
	return otlptrace.NewUnstarted(c), nil
}

// endpointFromEnvironment adds the path of traces, except to the variable that is for traces alone.
func endpointFromEnvironment() (string, error) {
	endpoint, ok := parse.HTTPURL(cmp.Or(setting("ENDPOINT"), defaultEndpoint))
	if !ok {
		return "", errors.New(variablePrefix + "ENDPOINT must look like " + defaultEndpoint) // its value may hold a password
	}
	if os.Getenv(variablePrefix+"TRACES_ENDPOINT") == "" {
		endpoint = endpoint.JoinPath("v1", "traces")
	}
	return endpoint.String(), nil
}

// tlsFromEnvironment returns nil if no variable names a certificate.
func tlsFromEnvironment() (*tls.Config, error) {
	authority, certificate, key := setting("CERTIFICATE"), setting("CLIENT_CERTIFICATE"), setting("CLIENT_KEY")
	if authority+certificate+key == "" {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if authority != "" {
		pem, err := os.ReadFile(authority)
		if err != nil {
			return nil, fmt.Errorf("%sCERTIFICATE: %w", variablePrefix, err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%sCERTIFICATE: %s holds no certificate in PEM form", variablePrefix, authority)
		}
	}
	if certificate+key != "" {
		pair, err := tls.LoadX509KeyPair(certificate, key)
		if err != nil {
			return nil, fmt.Errorf("%sCLIENT_CERTIFICATE and CLIENT_KEY: %w", variablePrefix, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
