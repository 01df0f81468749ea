package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
)

// ClusterOptions chooses what runs beside etcd and the API server.
type ClusterOptions struct {
	Scheduler bool
	// ControllerManager runs every default controller but the one that would
	// find the fake nodes dead.
	ControllerManager bool
	// APIServerFlags are added to the rig's own.
	APIServerFlags []string
}

// Cluster is a real control plane with RBAC and no kubelets.
type Cluster struct {
	// Client, Config and the file Kubeconfig are the administrator's, with no
	// rate limit.
	Client     *kubernetes.Clientset
	Config     *rest.Config
	Kubeconfig string
	// Etcd is the URL of the API server's storage.
	Etcd string

	dir           string
	apiServerArgs []string
	apiServer     *Process
	components    []*Process
}

// StartCluster starts a control plane and waits until it takes pods.
func StartCluster(ctx context.Context, options ClusterOptions) (*Cluster, error) {
	dir, err := TempDir()
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir}
	if err := c.start(ctx, options); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, options ClusterOptions) error {
	address, etcd := FreeAddress(), "http://"+FreeAddress()
	c.Etcd = etcd
	if err := c.createCredentials(address); err != nil {
		return err
	}
	err := c.launch("etcd", "--data-dir="+c.file("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd, "--listen-peer-urls=http://"+FreeAddress())
	if err != nil {
		return err
	}

	host, port, _ := net.SplitHostPort(address)
	c.apiServerArgs = append([]string{
		"--etcd-servers=" + etcd,
		"--bind-address=" + host, "--advertise-address=" + host, "--secure-port=" + port,
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/16",
		"--tls-cert-file=" + c.file("tls.crt"), "--tls-private-key-file=" + c.file("tls.key"),
		"--token-auth-file=" + c.file("tokens.csv"), "--authorization-mode=RBAC",
		"--service-account-issuer=https://" + address,
		"--service-account-key-file=" + c.file("sa.key"), "--service-account-signing-key-file=" + c.file("sa.key"),
		"--allow-privileged",
		"--enable-admission-plugins=ExtendedResourceToleration", // as on EKS
		// Both would wait for a controller: for a namespace's default account,
		// and to lift a new node's not-ready taint.
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
	}, options.APIServerFlags...)
	if err := c.StartAPIServer(ctx); err != nil {
		return err
	}

	common := []string{
		"--kubeconfig=" + c.Kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--kube-api-qps=2000", "--kube-api-burst=4000",
	}
	if options.Scheduler {
		err = c.launch("kube-scheduler", common...)
	}
	if options.ControllerManager {
		err = errors.Join(err, c.launch("kube-controller-manager", append(common,
			"--controllers=*,-node-lifecycle-controller", "--flex-volume-plugin-dir="+c.file("volume-plugins"))...))
	}
	return err
}

func (c *Cluster) file(name string) string { return filepath.Join(c.dir, name) }

func (c *Cluster) launch(program string, args ...string) error {
	p, err := Command{Program: program, Args: args}.Launch()
	if err == nil {
		c.components = append(c.components, p)
	}
	return err
}

func (c *Cluster) createCredentials(address string) error {
	ca, err := WriteServingPair(c.dir)
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	token := rand.Text()
	err = errors.Join(
		os.WriteFile(c.file("sa.key"), signingKey, 0o600),
		os.WriteFile(c.file("tokens.csv"), []byte(token+",admin,admin,system:masters\n"), 0o600),
	)
	if err != nil {
		return err
	}
	c.Config = &rest.Config{
		Host: "https://" + address, BearerToken: token, QPS: -1, WarningHandler: rest.NoWarnings{},
		TLSClientConfig: rest.TLSClientConfig{CAData: ca},
	}
	if c.Kubeconfig, err = c.writeKubeconfig(token); err != nil {
		return err
	}
	c.Client, err = kubernetes.NewForConfig(c.Config)
	return err
}

func (c *Cluster) writeKubeconfig(token string) (string, error) {
	path := c.file("kubeconfig-" + rand.Text())
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"rig": {Server: c.Config.Host, CertificateAuthorityData: c.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"rig": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"rig": {Cluster: "rig", AuthInfo: "rig"}},
		CurrentContext: "rig",
	}, path)
}

// KubeconfigFor writes a kubeconfig with a token of an existing ServiceAccount.
func (c *Cluster) KubeconfigFor(ctx context.Context, namespace, serviceAccount string) (string, error) {
	token, err := c.Client.CoreV1().ServiceAccounts(namespace).
		CreateToken(ctx, serviceAccount, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("token for ServiceAccount %s/%s: %w", namespace, serviceAccount, err)
	}
	return c.writeKubeconfig(token.Status.Token)
}

// StartAPIServer brings the API server back after [Cluster.StopAPIServer],
// with the same address, credentials and data.
func (c *Cluster) StartAPIServer(ctx context.Context) (err error) {
	if c.apiServer, err = (Command{Program: "kube-apiserver", Args: c.apiServerArgs}).Launch(); err != nil {
		return err
	}
	return c.apiServer.await(ctx, func() error {
		if err := c.Client.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
			return err
		}
		_, err := c.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
}

// StopAPIServer kills the API server and leaves the rest running.
func (c *Cluster) StopAPIServer() {
	if c.apiServer != nil {
		c.apiServer.Kill()
	}
}

// Stop ends the control plane and removes its data.
func (c *Cluster) Stop() {
	c.StopAPIServer()
	for _, p := range c.components {
		p.Kill()
	}
	_ = os.RemoveAll(c.dir)
}

// Metric is [Daemon.Metric] for the API server.
func (c *Cluster) Metric(ctx context.Context, name string, labels ...string) (float64, error) {
	exposition, err := c.Client.RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		return 0, err
	}
	return sumSeries(string(exposition), name, labels)
}

// Helm runs helm as the administrator and returns its stdout.
func (c *Cluster) Helm(ctx context.Context, args ...string) (string, error) {
	return Command{Program: "helm", Args: args, Kubeconfig: c.Kubeconfig}.Output(ctx)
}

// Kubectl runs kubectl as the administrator and returns its stdout.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (string, error) {
	return Command{Program: "kubectl", Args: args, Kubeconfig: c.Kubeconfig}.Output(ctx)
}

// Apply applies YAML documents with kubectl.
func (c *Cluster) Apply(ctx context.Context, manifests string) error {
	args := []string{"apply", "--filename=-"}
	_, err := Command{Program: "kubectl", Args: args, Stdin: manifests, Kubeconfig: c.Kubeconfig}.Output(ctx)
	return err
}
