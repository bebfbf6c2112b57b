package signin

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
)

// document is a JSON object. Members that the gateway does not edit pass as they are.
type document map[string]any

func readDocument(r io.Reader) (document, error) {
	decoder := json.NewDecoder(io.LimitReader(r, maxDocument))
	decoder.UseNumber()
	var d document
	if decoder.Decode(&d) != nil || d == nil {
		return nil, errors.New("the body is not a JSON object")
	}
	return d, nil
}

func (d document) text(name string) string {
	text, _ := d[name].(string)
	return text
}

func (d document) list(name string) []string {
	items, _ := d[name].([]any)
	var texts []string
	for _, item := range items {
		if text, ok := item.(string); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

// editList replaces each string in a list.
func (d document) editList(name string, edit func(string) string) {
	items, _ := d[name].([]any)
	for i, item := range items {
		if text, ok := item.(string); ok {
			items[i] = edit(text)
		}
	}
}

func (d document) encode() []byte {
	text, _ := json.Marshal(d) // it holds only what JSON can
	return text
}

// serve sends metadata, which is public. Clients in a browser read it too.
func (d document) serve(w http.ResponseWriter) {
	w.Header().Set("Access-Control-Allow-Origin", "*")
	d.send(w, http.StatusOK)
}

func (d document) send(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = w.Write(d.encode()) // the client may have gone
}

// allowBrowsers answers the preflight of a request for metadata.
func allowBrowsers(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.Header().Set("Access-Control-Allow-Headers", "*")
	w.WriteHeader(http.StatusNoContent)
}

// fail answers with an OAuth error, whose description clients show to their user.
func fail(w http.ResponseWriter, status int, description string) {
	code := "invalid_request"
	if status >= http.StatusInternalServerError {
		code = "server_error"
	}
	document{"error": code, "error_description": "mcpdiag proxy: " + description}.send(w, status)
}
