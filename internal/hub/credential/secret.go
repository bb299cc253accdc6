package credential

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const (
	// SecretKey is the key under which a Secret or a ConfigMap holds the kubeconfig.
	SecretKey = "kubeconfig"
	// contextName names the context, the cluster and the user in the kubeconfigs that we write, unless an install expects another context.
	contextName = "hub"

	originFormat = 1
)

// Credential is the part of a kubeconfig that is plain data. It leaves out the programs
// and files that one can name, so that reading a cluster's Secret runs nothing on an operator's machine.
type Credential struct {
	Context string
	Way
	Namespace string
	Token     string
	Origin
}

// Way is the address, the TLS settings and the proxy with which a member connects to the hub.
type Way struct {
	Server string
	// ServerName is the name to expect in the server's certificate, if that is not its host.
	ServerName string
	// If CA is empty, the system's roots are used.
	CA       []byte
	Insecure bool
	ProxyURL string
}

// Kind is how a member came by the kubeconfig that its pods mount.
type Kind string

// The package's comment describes the kinds. The credential in a member's own Secret is Renewable.
const (
	Renewable  Kind = ""
	Invitation Kind = "invitation"
	Federated  Kind = "federated"
)

// Origin is what the commands and the chart record in the kubeconfig, as an extension of its context.
type Origin struct {
	// Secret names the Secret that holds this kubeconfig, so that a process that has only the file can find it.
	Secret    model.Key `json:"secret"`
	ClusterID string    `json:"clusterID"`
	// OperatorServer is the hub's address in the operator's kubeconfig, by which the commands find the operator's context for it.
	OperatorServer string `json:"operatorServer"`

	Kind Kind `json:"kind,omitempty"`
	// Life is the life to ask for with each new token.
	Life metav1.Duration `json:"life,omitzero"`
	// From is set in a member's own Secret, to the Digest of the mounted kubeconfig that it came from.
	From string `json:"from,omitempty"`
}

// Digest identifies a mounted kubeconfig by its kind, server and CA. Only an invitation's token counts, since the others are renewed.
func (c Credential) Digest() string {
	token := c.Token
	if c.Kind != Invitation {
		token = ""
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", c.Kind, token, c.Server, c.CA))
	return hex.EncodeToString(sum[:8])
}

type storedOrigin struct {
	Format int `json:"format"`
	Origin
}

// FromSecret reads the named context of a Secret's kubeconfig, or the current context if the name is empty.
func FromSecret(secret *corev1.Secret, context string) (Credential, error) {
	return Read(secret.Data[SecretKey], context, "the Secret "+kube.KeyOf(secret).String())
}

// Read is FromSecret for the text of a kubeconfig. holder names the object that held it, for errors.
func Read(kubeconfig []byte, context, holder string) (Credential, error) {
	file, err := clientcmd.Load(kubeconfig)
	// The parser's error is not passed on, since it may quote the token.
	if err != nil {
		return Credential{}, fmt.Errorf("%s has no readable kubeconfig under the key %q", holder, SecretKey)
	}
	c := fromFile(file, context)
	if c.Server == "" {
		return c, fmt.Errorf("the kubeconfig in %s names no server in the context %q", holder, c.Context)
	}
	return c, nil
}

func fromFile(file *clientcmdapi.Config, name string) Credential {
	name = cmp.Or(name, file.CurrentContext)
	context := cmp.Or(file.Contexts[name], &clientcmdapi.Context{})
	cluster := cmp.Or(file.Clusters[context.Cluster], &clientcmdapi.Cluster{})
	user := cmp.Or(file.AuthInfos[context.AuthInfo], &clientcmdapi.AuthInfo{})
	c := Credential{
		Context:   name,
		Way:       Way{cluster.Server, cluster.TLSServerName, cluster.CertificateAuthorityData, cluster.InsecureSkipTLSVerify, cluster.ProxyURL},
		Namespace: context.Namespace,
		Token:     user.Token,
	}
	extension, noted := context.Extensions[marks.Manager].(*runtime.Unknown)
	var stored storedOrigin
	// A kubeconfig without an extension of this format is treated as one that was made by hand.
	if noted && json.Unmarshal(extension.Raw, &stored) == nil && stored.Format == originFormat {
		c.Origin = stored.Origin
	}
	return c
}

// Kubeconfig encodes the credential.
func (c Credential) Kubeconfig() ([]byte, error) { return clientcmd.Write(*c.file()) }

func (c Credential) file() *clientcmdapi.Config {
	// The origin has only plain values, so encoding cannot fail.
	origin, _ := json.Marshal(storedOrigin{originFormat, c.Origin})
	file := clientcmdapi.NewConfig()
	file.CurrentContext = cmp.Or(c.Context, contextName)
	file.Contexts[file.CurrentContext] = &clientcmdapi.Context{
		Cluster:    contextName,
		AuthInfo:   contextName,
		Namespace:  c.Namespace,
		Extensions: map[string]runtime.Object{marks.Manager: &runtime.Unknown{Raw: origin}},
	}
	file.Clusters[contextName] = &clientcmdapi.Cluster{
		Server:                   c.Server,
		TLSServerName:            c.ServerName,
		CertificateAuthorityData: c.CA,
		InsecureSkipTLSVerify:    c.Insecure,
		ProxyURL:                 c.ProxyURL,
	}
	file.AuthInfos[contextName] = &clientcmdapi.AuthInfo{Token: c.Token}
	return file
}

// AsSecret returns a new Secret with the credential, which has the labels by which the commands find it.
func (c Credential) AsSecret() (*corev1.Secret, error) {
	kubeconfig, err := c.Kubeconfig()
	ours := labels.Merge(marks.Labels(), labels.Set{marks.Joined: c.ClusterID})
	return &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Secret.Namespace, Name: c.Secret.Name, Labels: ours},
		Type:       corev1.SecretTypeOpaque,
		Data:       map[string][]byte{SecretKey: kubeconfig},
	}, err
}

// Store writes the credential to its Secret. read is that Secret as it was last read, whose resourceVersion is then a precondition, or
// nil if there was none.
func (c Credential) Store(ctx context.Context, cluster *kube.Client, read *corev1.Secret) error {
	wanted, err := c.AsSecret()
	if err != nil {
		return err
	}
	secrets := cluster.CoreV1().Secrets(c.Secret.Namespace)
	// This is an apply because RBAC can limit that to one name, and cannot limit a create.
	if read == nil {
		apply := applycorev1.Secret(wanted.Name, wanted.Namespace).WithLabels(wanted.Labels).WithData(wanted.Data)
		_, err = secrets.Apply(ctx, apply, metav1.ApplyOptions{FieldManager: kube.UserAgent})
		return err
	}
	changed := read.DeepCopy()
	changed.Labels = labels.Merge(changed.Labels, wanted.Labels)
	changed.StringData = map[string]string{SecretKey: string(wanted.Data[SecretKey])}
	_, err = secrets.Update(ctx, changed, metav1.UpdateOptions{})
	return err
}

// Dial returns a client that sends the token to the credential's own server.
func (c Credential) Dial() (*kube.Client, error) {
	config, err := clientcmd.NewDefaultClientConfig(*c.file(), &clientcmd.ConfigOverrides{}).ClientConfig()
	if err != nil {
		return nil, err
	}
	return kube.Dial(config, c.Namespace)
}

// Use calls a function with a client from Dial, and closes the client afterwards.
func (c Credential) Use(call func(hub *kube.Client) error) error {
	hub, err := c.Dial()
	if err != nil {
		return err
	}
	defer hub.Close()
	return call(hub)
}
