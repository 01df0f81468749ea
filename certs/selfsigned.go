package certs

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SelfSigned issues, repairs and renews the pair in the Secret under a CA of its own.
func SelfSigned(cluster Cluster, log *slog.Logger) Source {
	s := newSecretSource(cluster, log)
	s.maintain = func(ctx context.Context, secret *corev1.Secret) error {
		if err := s.selfSign(ctx, secret); err != nil {
			return fmt.Errorf("write Secret %s: %w", cluster.secretName(), err)
		}
		return nil
	}
	return s
}

// selfSign needs no lock: of replicas that write at once, the API server lets one win.
func (s *secretSource) selfSign(ctx context.Context, stored *corev1.Secret) error {
	secret := &corev1.Secret{Type: corev1.SecretTypeTLS}
	if stored != nil {
		secret = stored.DeepCopy()
	}
	data, err := secretData(secret.Data).renewed(s.Host, time.Now())
	if data == nil {
		return err
	}
	if secret.Data == nil {
		secret.Data = secretData{}
	}
	maps.Copy(secret.Data, data)

	secrets := s.Client.CoreV1().Secrets(s.Namespace)
	if stored != nil {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	} else if secret.ObjectMeta, err = s.metadata(ctx, s.secretName()); err == nil {
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	}
	if err == nil {
		s.log.Info("issued a certificate", "host", s.Host)
	}
	return err
}
