// Floor is the least that any webhook costs: a TLS server that reads the body and answers a constant.
// Its arguments are an address and a directory with tls.crt and tls.key.
package main

import (
	"io"
	"log"
	"net/http"
	"os"
)

func main() {
	address, dir := os.Args[1], os.Args[2]
	answer := []byte(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"","allowed":true}}`)
	log.Fatal(http.ListenAndServeTLS(address, dir+"/tls.crt", dir+"/tls.key", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(answer)
	})))
}
