package membership

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"reflect"

	"github.com/clusterset/clusterset/internal/cli/account"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// findSecret returns the Secret that the credential goes in. Its Object is nil if there is none yet.
func (j *Join) findSecret(ctx context.Context) (*install.HubSecret, error) {
	installed := cmp.Or(j.HubSecret, &install.HubSecret{})
	key := model.Key{
		Namespace: cmp.Or(j.SecretKey.Namespace, installed.Key.Namespace, DefaultNamespace),
		Name:      cmp.Or(j.SecretKey.Name, installed.Key.Name, "hub"),
	}
	if key == installed.Key {
		return installed, nil
	}
	if j.HubSecret != nil {
		return nil, fmt.Errorf("this cluster keeps its credential in the Secret %s, not %s: leave out -n and --secret", installed.Key, key)
	}
	found := &install.HubSecret{Key: key}
	object, err := j.Cluster.CoreV1().Secrets(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if kube.Gone(err) {
		return found, nil
	}
	if err != nil {
		return nil, err
	}
	found.Object = object
	found.Credential, err = credential.FromSecret(object, "")
	if err != nil {
		return nil, fmt.Errorf("%w, so it may be someone else's: name another with --secret", err)
	}
	return found, nil
}

// planCredential leaves a credential alone that is for this hub and this account, and is being renewed.
func (j *Join) planCredential(ctx context.Context, secret *install.HubSecret) ([]plan.Change, error) {
	if err := j.checkRenewable(ctx, secret); err != nil {
		return nil, err
	}
	wanted, err := j.wantedCredential(secret)
	if err != nil {
		return nil, err
	}
	claims := credential.ClaimsOf(secret.Token)
	if !j.LifeGiven && secret.ClusterID != "" && claims.Life() >= account.ShortestLife {
		j.Life = min(claims.Life(), account.LongestLife)
	}
	lifeRight := claims.Life() == j.Life || !j.LifeGiven
	tokenGood := j.account.UID != "" && claims.AccountUID == j.account.UID && claims.Remaining() > credential.Overdue
	if tokenGood && lifeRight && reflect.DeepEqual(wanted, secret.Credential) {
		return nil, nil
	}
	j.warnIfLoopback(wanted.Server)
	action := "update"
	if secret.Object == nil {
		action = "create"
	}
	object := fmt.Sprintf("Secret %s, with a token of %s for %s", secret.Key, j.account.Key, wanted.Server)
	return []plan.Change{{Action: action, Object: object, Apply: func(ctx context.Context) (err error) {
		wanted.Token, err = credential.Mint(ctx, j.Hub, j.account.Key, j.Life)
		if err != nil {
			return err
		}
		if err := j.tryCredential(ctx, wanted); err != nil {
			return err
		}
		return j.storeCredential(ctx, secret, wanted)
	}}}, nil
}

// wantedCredential has the Secret's present token. For the same hub it keeps the way there, which may not be the operator's.
func (j *Join) wantedCredential(secret *install.HubSecret) (credential.Credential, error) {
	operators := rest.CopyConfig(j.HubConfig)
	if err := rest.LoadTLSFiles(operators); err != nil {
		return credential.Credential{}, err
	}
	wanted := credential.Credential{
		Context:    secret.Context,
		Server:     cmp.Or(j.Server, operators.Host),
		ServerName: operators.ServerName,
		CA:         operators.CAData,
		Insecure:   operators.Insecure,
		Namespace:  j.Hub.Namespace,
		Token:      secret.Token,
		Origin:     credential.Origin{Secret: secret.Key, ClusterID: j.ID, OperatorServer: operators.Host},
	}
	sameAccount := j.account.UID != "" && credential.ClaimsOf(secret.Token).AccountUID == j.account.UID
	switch {
	case j.Server != "" || secret.Server == "" || secret.Server == operators.Host:
	case sameAccount || secret.OperatorServer == operators.Host:
		wanted.Server = secret.Server
		wanted.ServerName = secret.ServerName
		wanted.CA = secret.CA
		wanted.Insecure = secret.Insecure
	case secret.OperatorServer == "":
		return wanted, fmt.Errorf("the pods now reach a hub at %s, and this command at %s: pass --hub-server with the address for the pods",
			secret.Server, operators.Host)
	}
	return wanted, nil
}

// checkRenewable keeps a long-lived token from being replaced in an install that would let the new one expire.
func (j *Join) checkRenewable(ctx context.Context, secret *install.HubSecret) error {
	if len(secret.MountedBy) == 0 {
		return nil
	}
	update := authorizationv1.ResourceAttributes{Verb: "update", Resource: "secrets", Namespace: secret.Key.Namespace, Name: secret.Key.Name}
	for _, workload := range secret.MountedBy {
		allowed, err := j.Allowed(ctx, workload.Account(), update)
		if allowed || err != nil {
			return err
		}
	}
	return fmt.Errorf("the install may not update the Secret %s, so nothing would renew a short-lived token: "+
		"upgrade the chart and the image first", secret.Key)
}

// tryCredential refuses one that the server turns down. One that cannot be tried from here may still work for the pods.
func (j *Join) tryCredential(ctx context.Context, wanted credential.Credential) error {
	client, err := wanted.Dial()
	if err != nil {
		return err
	}
	err = credential.Probe(ctx, client)
	_, wrongCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	if wrongCertificate || apierrors.IsUnauthorized(err) {
		return fmt.Errorf("the new credential does not work at %s, so check --hub-server: %w", wanted.Server, err)
	}
	if err != nil && !apierrors.IsForbidden(err) { // a new account gets its access a moment late
		j.Warn("the new credential was not tried, as this command cannot reach %s: %v", wanted.Server, err)
	}
	return nil
}

func (j *Join) warnIfLoopback(server string) {
	parsed, err := url.Parse(server)
	if err != nil {
		return
	}
	addr, _ := netip.ParseAddr(parsed.Hostname()) // a name gives the zero Addr
	if addr.IsLoopback() || parsed.Hostname() == "localhost" {
		j.Warn("pods cannot reach the hub at %s: pass --hub-server with an address that they can", server)
	}
}

func (j *Join) storeCredential(ctx context.Context, secret *install.HubSecret, wanted credential.Credential) error {
	kubeconfig, err := wanted.Kubeconfig()
	if err != nil {
		return err
	}
	object := cmp.Or(secret.Object, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: secret.Key.Name}}).DeepCopy()
	metav1.SetMetaDataLabel(&object.ObjectMeta, marks.ManagedBy, marks.Manager)
	metav1.SetMetaDataLabel(&object.ObjectMeta, marks.Joined, j.ID)
	object.StringData = map[string]string{credential.SecretKey: string(kubeconfig)}
	_, err = kube.Save(ctx, j.Cluster.CoreV1().Secrets(secret.Key.Namespace), object)
	return err
}
