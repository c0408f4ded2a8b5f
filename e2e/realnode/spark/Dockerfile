FROM scratch
ADD debian.tar /
COPY pyspark /opt/spark
COPY executor.sh /opt/
ENV SPARK_HOME=/opt/spark PATH=/opt/spark/bin:/usr/bin:/bin
ENTRYPOINT ["bash", "/opt/executor.sh"]
