package traffic

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// BurstSize is the number of pods in a burst.
const BurstSize = 800

// Burst asks the API server for many copies of a pod at the same moment. The pod needs a generateName.
// It returns how many came back without a node selector, and the error of each that was refused.
func Burst(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) (unrouted int, refused []error) {
	var mu sync.Mutex
	var creators sync.WaitGroup
	for range BurstSize {
		creators.Go(func() {
			stored, err := client.CoreV1().Pods(pod.Namespace).Create(ctx, pod.DeepCopy(), metav1.CreateOptions{})
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				refused = append(refused, err)
			} else if len(stored.Spec.NodeSelector) == 0 {
				unrouted++
			}
		})
	}
	creators.Wait()
	return unrouted, refused
}
