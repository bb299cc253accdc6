package credential

import (
	"context"
	"fmt"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	checkEvery   = time.Minute
	renewTimeout = 20 * time.Second
	// A token is renewed after 1/renewalsPerLife of its life. The rest is how long an outage of the hub it survives.
	renewalsPerLife = 10
	// Overdue is how much is left of a token's life when it has missed several renewals.
	Overdue = 0.6
)

// renewer goes by the Secret and not by the mounted file, which follows it a minute or two later.
type renewer struct {
	cluster *kube.Client
	hub     kube.Target

	token string    // the Secret's, as last read
	seen  time.Time // when it first was
}

// KeepRenewed renews the token in the Secret that the hub's kubeconfig came from, until ctx ends.
// It does nothing for a kubeconfig that `join` did not make. Any replica may run it, since its write is conditional.
func KeepRenewed(ctx context.Context, cluster *kube.Client, hub kube.Target, log logs.Logger) {
	r := &renewer{cluster: cluster, hub: hub}
	trouble := log.Trouble("Cannot renew this cluster's credential for the hub")
	for {
		mounted := r.readFile()
		err := r.renewIfDue(ctx, mounted.Secret)
		// A failure is no news until it shows, since another process may be the one that is allowed to renew.
		if err == nil || (ctx.Err() == nil && ClaimsOf(mounted.Token).Remaining() < Overdue) {
			trouble(kube.Cause(err))
		}
		if !run.Sleep(ctx, checkEvery) {
			return
		}
	}
}

func (r *renewer) renewIfDue(ctx context.Context, key model.Key) error {
	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	if key.Name == "" {
		return nil
	}
	secrets := r.cluster.CoreV1().Secrets(key.Namespace)
	secret, err := secrets.Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("%s; it takes get and update on the Secret %s", kube.Cause(err).Error(), key)
	}
	stored, err := FromSecret(secret, r.hub.Context)
	if err != nil || stored.Secret != key || !r.isDue(stored.Token) {
		return err
	}
	hub, err := stored.Dial()
	if err != nil {
		return err
	}
	defer hub.Close()
	claims := ClaimsOf(stored.Token)
	stored.Token, err = Mint(ctx, hub, claims.Account, claims.Life())
	if err != nil {
		return err
	}
	secret.Data[SecretKey], err = stored.Kubeconfig()
	if err != nil {
		return err
	}
	_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	return err
}

// readFile returns a zero Credential while the file is being replaced.
func (r *renewer) readFile() Credential {
	file, err := clientcmd.LoadFromFile(r.hub.Kubeconfig)
	if err != nil {
		return Credential{}
	}
	return fromFile(file, r.hub.Context)
}

// isDue also counts how long the token has been in the Secret, which holds when this clock is behind the hub's.
func (r *renewer) isDue(token string) bool {
	if token != r.token {
		r.token = token
		r.seen = time.Now()
	}
	claims := ClaimsOf(token)
	age := max(time.Since(claims.Issued), time.Since(r.seen))
	return !claims.Ends.IsZero() && age >= claims.Life()/renewalsPerLife
}
