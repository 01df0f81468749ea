package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/nodewake/nodewake/test/rig"
)

type object interface {
	runtime.Object
	metav1.Object
}

// storage writes straight into etcd, which is many times quicker than creating each object.
// After an error it writes nothing more, and flush returns the error.
type storage struct {
	url  string
	puts []put
	err  error
}

type put struct {
	Request struct {
		Key   []byte `json:"key"`
		Value []byte `json:"value"`
	} `json:"requestPut"`
}

// putsPerTransaction keeps within etcd's limits on operations and bytes.
const putsPerTransaction = 64

var storageCodec = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)

// add stores an object in the directory that the API server keeps for its kind.
func (s *storage) add(directory string, o object) {
	if s.err != nil {
		return
	}
	kinds, _, _ := scheme.Scheme.ObjectKinds(o) // Every object is of a built-in kind.
	o.GetObjectKind().SetGroupVersionKind(kinds[0])
	o.SetUID(uuid.NewUUID())
	o.SetResourceVersion("")
	var p put
	p.Request.Key = []byte(path.Join("/registry", directory, o.GetNamespace(), o.GetName()))
	p.Request.Value, s.err = runtime.Encode(storageCodec, o)
	if s.puts = append(s.puts, p); len(s.puts) == putsPerTransaction {
		s.err = s.flush()
	}
}

func (s *storage) flush() error {
	if s.err != nil {
		return s.err
	}
	transaction, _ := json.Marshal(map[string][]put{"success": s.puts}) // Bytes always encode.
	s.puts = s.puts[:0]
	response, err := http.Post(s.url+"/v3/kv/txn", "application/json", bytes.NewReader(transaction))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("etcd: %s", answer)
	}
	return err
}

// populate fills the cluster with copies of objects that the API server has made.
func (tb *testbed) populate(ctx context.Context, instances []instance) error {
	m, err := newModels(ctx, tb.cluster)
	if err != nil {
		return err
	}
	// An API server that reads the objects as it starts needs less time and memory than one that watches the writes.
	tb.cluster.StopAPIServer()
	store := &storage{url: tb.cluster.Etcd}
	for i := range tb.namespaces {
		store.add("namespaces", m.namespaceOf(tb.size, i))
	}
	nodesByPool := map[int][]instance{}
	for _, instance := range instances {
		store.add("minions", m.nodeOf(instance))
		nodesByPool[instance.pool] = append(nodesByPool[instance.pool], instance)
	}
	for i := range tb.pods {
		nodes := nodesByPool[i%tb.pools]
		node := nodes[i/tb.pools%len(nodes)]
		pod := m.podOf(tb.size, i, node)
		if i < tb.volumes {
			claim, volume := m.volumeOf(pod, node.Zone)
			store.add("persistentvolumeclaims", claim)
			store.add("persistentvolumes", volume)
		}
		store.add("pods", pod)
	}
	if err := store.flush(); err != nil {
		return err
	}
	if err := tb.cluster.StartAPIServer(ctx); err != nil {
		return err
	}
	// A watch is refused until the API server's cache of its kind is full.
	return rig.Until(ctx, func() error {
		for _, kind := range []string{"namespaces", "nodes", "pods", "persistentvolumes", "persistentvolumeclaims"} {
			watch, err := tb.cluster.Client.CoreV1().RESTClient().Get().Resource(kind).
				Param("watch", "true").Param("resourceVersion", "0").Param("fieldSelector", "metadata.name=none").Watch(ctx)
			if err != nil {
				return err
			}
			watch.Stop()
		}
		return nil
	})
}
