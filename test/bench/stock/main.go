// Stock is nodewake's routing behind controller-runtime's defaulting webhook, as kubebuilder would have it.
// Its arguments are an address, a directory with tls.crt and tls.key, a config and the inventory's JSON.
package main

import (
	"context"
	"errors"
	"log"
	"net/netip"
	"os"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/routing"
)

type router struct {
	config  *config.Config
	cluster *routing.Cluster
}

func (r router) Default(_ context.Context, pod *corev1.Pod) error {
	admitted, _ := routing.Admit(r.config, pod, r.cluster, time.Now())
	*pod = *admitted
	return nil
}

func main() {
	address, dir := netip.MustParseAddrPort(os.Args[1]), os.Args[2]
	cfg, noConfig := config.Load(os.Args[3])
	published, noInventory := os.ReadFile(os.Args[4])
	var inv inventory.Inventory
	if err := errors.Join(noConfig, noInventory, json.Unmarshal(published, &inv)); err != nil {
		log.Fatal(err)
	}
	ctrllog.SetLogger(logr.Discard())
	server := webhook.NewServer(webhook.Options{Host: address.Addr().String(), Port: int(address.Port()), CertDir: dir})
	cluster := &routing.Cluster{Inventory: func() *inventory.Inventory { return &inv }}
	server.Register("/mutate", admission.WithDefaulter(scheme.Scheme, router{cfg, cluster}))
	log.Fatal(server.Start(context.Background()))
}
