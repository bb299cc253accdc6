# kubeadm makes only the certificates, the kubeconfig and the cluster's DNS.
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: {{.Addr}}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.0 # without one, kubeadm asks the internet
certificatesDir: {{.Dir}}/pki
networking:
  serviceSubnet: 10.96.0.0/16
dns:
  imageRepository: localhost
  imageTag: v1.15.0
