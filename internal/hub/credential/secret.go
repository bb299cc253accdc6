package credential

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const (
	// SecretKey is where a Secret has the kubeconfig.
	SecretKey = "kubeconfig"
	// contextName is that of the context, cluster and user in a kubeconfig from `join`, unless an install expects another.
	contextName = "hub"

	originFormat = 1
)

// Credential is the part of a kubeconfig that is plain data. It leaves out the programs
// and files that one can name, so that reading a cluster's Secret runs nothing on an operator's machine.
type Credential struct {
	Context    string
	Server     string
	ServerName string // in its certificate
	CA         []byte
	Insecure   bool
	Namespace  string
	Token      string
	Origin
}

// Origin is what `join` notes in the kubeconfig, as an extension of its context.
type Origin struct {
	Secret         model.Key `json:"secret"` // so that whoever has the file can renew it
	ClusterID      string    `json:"clusterID"`
	OperatorServer string    `json:"operatorServer"` // the hub's address as the operator's kubeconfig has it
}

type storedOrigin struct {
	Format int `json:"format"`
	Origin
}

// FromSecret reads a context, or for "" the current one.
func FromSecret(secret *corev1.Secret, context string) (Credential, error) {
	file, err := clientcmd.Load(secret.Data[SecretKey])
	if err != nil { // its text may quote the token
		return Credential{}, fmt.Errorf("the Secret %s has no readable kubeconfig under the key %q", kube.KeyOf(secret), SecretKey)
	}
	c := fromFile(file, context)
	if c.Server == "" {
		return c, fmt.Errorf("the kubeconfig in the Secret %s names no server in the context %q", kube.KeyOf(secret), c.Context)
	}
	return c, nil
}

func fromFile(file *clientcmdapi.Config, name string) Credential {
	name = cmp.Or(name, file.CurrentContext)
	context := cmp.Or(file.Contexts[name], &clientcmdapi.Context{})
	cluster := cmp.Or(file.Clusters[context.Cluster], &clientcmdapi.Cluster{})
	user := cmp.Or(file.AuthInfos[context.AuthInfo], &clientcmdapi.AuthInfo{})
	c := Credential{
		Context:    name,
		Server:     cluster.Server,
		ServerName: cluster.TLSServerName,
		CA:         cluster.CertificateAuthorityData,
		Insecure:   cluster.InsecureSkipTLSVerify,
		Namespace:  context.Namespace,
		Token:      user.Token,
	}
	extension, noted := context.Extensions[marks.Manager].(*runtime.Unknown)
	var stored storedOrigin
	if noted && json.Unmarshal(extension.Raw, &stored) == nil && stored.Format == originFormat { // else it is as one made by hand
		c.Origin = stored.Origin
	}
	return c
}

// Kubeconfig encodes the credential.
func (c Credential) Kubeconfig() ([]byte, error) {
	origin, err := json.Marshal(storedOrigin{originFormat, c.Origin})
	if err != nil {
		return nil, err
	}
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
	}
	file.AuthInfos[contextName] = &clientcmdapi.AuthInfo{Token: c.Token}
	return clientcmd.Write(*file)
}

// Dial returns a client that sends the token to the credential's own server.
func (c Credential) Dial() (*kube.Client, error) {
	tls := rest.TLSClientConfig{ServerName: c.ServerName, CAData: c.CA, Insecure: c.Insecure}
	return kube.Dial(&rest.Config{Host: c.Server, BearerToken: c.Token, TLSClientConfig: tls}, c.Namespace)
}
