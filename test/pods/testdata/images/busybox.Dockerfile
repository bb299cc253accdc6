# The pods' sandbox, the web server and the client.
FROM scratch
COPY bin /bin
ENV PATH=/bin
CMD ["sleep", "86400"]
