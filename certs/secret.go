package certs

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/time/rate"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/nodewake/nodewake/internal/daemon"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/registration"
)

const (
	// renewalCheckInterval is how often an unchanged Secret is checked for being due.
	renewalCheckInterval = 10 * time.Second
	retryInterval        = time.Second
)

// Cluster says where a pair is kept and what it is for.
type Cluster struct {
	Client    kubernetes.Interface
	Namespace string
	// Configuration names the MutatingWebhookConfiguration.
	Configuration string
	// Host is the DNS name or IP address at which the API server calls the webhook.
	Host string
}

func (c Cluster) secretName() string { return registration.SecretName(c.Configuration) }

// secretSource serves what the Secret holds, so that all replicas serve one pair.
type secretSource struct {
	handover
	Cluster
	// maintain makes sure that the Secret gets a valid pair. The Secret is nil if it is missing.
	maintain func(ctx context.Context, secret *corev1.Secret) error
}

func newSecretSource(cluster Cluster, log *slog.Logger) *secretSource {
	log = log.With("secret", cluster.Namespace+"/"+cluster.secretName())
	return &secretSource{handover: handover{log: log}, Cluster: cluster}
}

// metadata makes an object a dependent of the webhook configuration, so that an uninstall
// takes it away too.
func (s *secretSource) metadata(ctx context.Context, name string) (metav1.ObjectMeta, error) {
	meta := metav1.ObjectMeta{
		Namespace: s.Namespace, Name: name,
		Labels: map[string]string{"app.kubernetes.io/managed-by": "nodewake"},
	}
	owner, err := s.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, s.Configuration, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) && s.served.Load() == nil:
		// The webhook must be able to start before its configuration exists. Later on, a missing owner means an uninstall.
		return meta, nil
	case err != nil:
		return meta, fmt.Errorf("read its owner: %w", err)
	}
	meta.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "MutatingWebhookConfiguration",
		Name: owner.Name, UID: owner.UID,
	}}
	return meta, nil
}

func (s *secretSource) Run(ctx context.Context) error {
	secrets := kube.Secrets.In(s.Namespace).Named(s.secretName()).Cache(s.Client)
	changed := daemon.NewTrigger()
	if _, err := secrets.AddEventHandler(daemon.OnEvent(changed.Fire)); err != nil {
		return err
	}
	go secrets.RunWithContext(ctx)
	if !cache.WaitFor(ctx, "", secrets.HasSyncedChecker()) {
		return nil
	}
	unusable, failed := rate.Sometimes{Interval: time.Minute}, rate.Sometimes{Interval: time.Minute}
	// The limit matters when something else keeps undoing our writes.
	passes := rate.NewLimiter(rate.Every(retryInterval), 3)
	changed.Run(ctx, func(ctx context.Context) time.Duration {
		if passes.Wait(ctx) != nil {
			return retryInterval
		}
		secret := secrets.Find(s.Namespace, s.secretName())
		if err := s.adopt(secret); err != nil {
			unusable.Do(func() { s.log.Warn("the Secret holds no usable certificate", "error", err) })
		}
		call, cancel := context.WithTimeout(ctx, kube.CallTimeout)
		defer cancel()
		err := s.maintain(call, secret)
		if err == nil {
			return renewalCheckInterval
		}
		// If another replica wrote first, its write will arrive.
		if !apierrors.IsAlreadyExists(err) && !apierrors.IsConflict(err) && ctx.Err() == nil {
			failed.Do(func() { s.log.Error("cannot keep the certificate current", "error", err) })
		}
		return retryInterval
	})
	return nil
}

// adopt leaves the last good pair in place when the Secret has none.
func (s *secretSource) adopt(secret *corev1.Secret) error {
	if secret == nil {
		return nil
	}
	stored, err := secretData(secret.Data).pair(s.Host)
	if err != nil {
		return err
	}
	if expiry := stored.leaf().NotAfter; time.Now().After(expiry) {
		return fmt.Errorf("tls.crt expired at %s", expiry.Format(time.RFC3339))
	}
	s.offer(stored)
	return nil
}
