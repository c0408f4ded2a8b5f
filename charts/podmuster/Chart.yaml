apiVersion: v2
name: podmuster
version: 0.1.0
